#include <gmock/gmock.h>
#include <yaml-cpp/yaml.h>

#include <set>

#include "files.hpp"
#include "loopcurb/app/config_file.hpp"

namespace loopcurb::app {
namespace {

std::filesystem::path get_deploy_path(std::string_view name) {
  return std::filesystem::path(LOOPCURB_SOURCE_DIR) / "deploy" / name;
}

TEST(Deploy, SidecarProbesAndGracePeriodMatchConfig) {
  const std::vector<YAML::Node> objects = YAML::LoadAllFromFile(get_deploy_path("kubernetes/agent.yaml"));
  std::string yaml = objects.at(0)["data"]["loopcurb.yaml"].Scalar();
  // Give each `${NAME}` a default, since the Kubernetes Secret is not available in the test.
  for (auto end = yaml.rfind("}\""); end != std::string::npos; end = yaml.rfind("}\"", end)) {
    yaml.insert(end, ":-redis://127.0.0.1");
  }
  const auto config = parse_config(yaml);
  ASSERT_TRUE(config) << config.error();
  const YAML::Node pod = objects.at(1)["spec"]["template"];
  const YAML::Node sidecar = pod["spec"]["initContainers"][0];
  const std::string port_name = sidecar["ports"][0]["name"].Scalar();

  EXPECT_EQ(config->admin.listen.host, "0.0.0.0");
  EXPECT_EQ(sidecar["ports"][0]["containerPort"].as<int>(), config->admin.listen.port);
  for (const char* probe : {"startupProbe", "readinessProbe", "livenessProbe"}) {
    EXPECT_EQ(sidecar[probe]["httpGet"]["port"].Scalar(), port_name);
  }
  EXPECT_GT(std::chrono::seconds(pod["spec"]["terminationGracePeriodSeconds"].as<int>()), config->drain_timeout);

  const YAML::Node monitor = YAML::LoadFile(get_deploy_path("kubernetes/pod-monitor.yaml"))["spec"];
  EXPECT_EQ(monitor["podMetricsEndpoints"][0]["port"].Scalar(), port_name);
  EXPECT_EQ(monitor["selector"]["matchLabels"]["loopcurb"].Scalar(), pod["metadata"]["labels"]["loopcurb"].Scalar());
}

TEST(Deploy, ComposeMountsExistingFilesAndEveryDashboard) {
  const YAML::Node compose = YAML::LoadFile(get_deploy_path("compose/compose.yaml"));
  std::set<std::filesystem::path> mounted;
  for (const auto& service : compose["services"]) {
    for (const auto& port : service.second["ports"]) EXPECT_THAT(port.Scalar(), testing::StartsWith("127.0.0.1:"));
    for (const auto& volume : service.second["volumes"]) {
      const std::string source = volume.Scalar().substr(0, volume.Scalar().find(':'));
      if (compose["volumes"][source]) continue;
      EXPECT_TRUE(exists(get_deploy_path("compose") / source)) << source;
      mounted.insert(weakly_canonical(get_deploy_path("compose") / source));
    }
  }
  for (const auto& file : std::filesystem::directory_iterator(get_deploy_path("../dashboards"))) {
    EXPECT_TRUE(file.path().extension() != ".json" || mounted.contains(canonical(file.path()))) << file;
  }
}

TEST(Deploy, PrometheusScrapesContainerAdminPort) {
  const auto config = parse_config(read_file(get_deploy_path("compose/config/loopcurb.yaml")).value());
  ASSERT_TRUE(config) << config.error();
  const YAML::Node job = YAML::LoadFile(get_deploy_path("compose/prometheus.yml"))["scrape_configs"][0];
  EXPECT_EQ(config->admin.listen.host, "0.0.0.0");
  EXPECT_EQ(job["static_configs"][0]["targets"][0].Scalar(), "loopcurb:" + std::to_string(config->admin.listen.port));
}

}  // namespace
}  // namespace loopcurb::app
