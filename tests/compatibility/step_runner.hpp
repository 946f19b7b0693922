#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "fixture_files.hpp"
#include "loopcurb/app/service.hpp"
#include "loopcurb/net/server.hpp"

namespace loopcurb::compatibility {

/// Runs the service with the fixture's config and a stopped clock, and executes the steps that v1/README.md describes.
class StepRunner {
 public:
  /// An empty `redis_url` selects the embedded store.
  StepRunner(std::filesystem::path data_dir, std::string redis_url, Time start_time);

  /// Stops with a test failure at the first step whose result differs from its `expected`.
  void run_steps(const Json& steps);

 private:
  void restart_service();
  void run_request_step(const Json& step);
  Json send_request(const Json& step);
  net::Task<> serve_provider_request(net::Exchange& exchange);
  std::string get_provider_url() const;

  std::filesystem::path data_dir_;
  std::string redis_url_;
  std::atomic<Time> time_;
  std::map<std::string, std::string> variables_;

  std::mutex provider_mutex_;  // guards the next three members
  Json provider_response_;
  Json provider_request_;
  Json alerted_teams_ = Json::array();

  net::EventLoop provider_loop_;
  std::unique_ptr<net::Server> provider_;
  std::unique_ptr<app::Service> service_;
};

}  // namespace loopcurb::compatibility
