#pragma once

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/temp_directory.hpp"
#include "support/wait_until.hpp"

namespace loopcurb {

/// A child process whose stdout and stderr go to one file. The destructor kills it.
class ChildProcess {
 public:
  explicit ChildProcess(std::vector<std::string> command_line) {
    std::vector<char*> arguments;
    arguments.reserve(command_line.size() + 1);
    for (std::string& argument : command_line) arguments.push_back(argument.data());
    arguments.push_back(nullptr);
    const int output_fd =
        ::open((directory_.get_path() / "output").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (output_fd < 0) throw std::runtime_error("cannot create the child process's output file");
    pid_ = ::fork();
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::dup2(output_fd, STDOUT_FILENO);
      ::dup2(output_fd, STDERR_FILENO);
      ::execvp(arguments[0], arguments.data());
      ::_exit(127);
    }
    ::close(output_fd);
  }
  ~ChildProcess() {
    send_signal(SIGKILL);
    wait();
  }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  pid_t get_pid() const { return pid_; }

  void send_signal(int signal_number) const {
    if (pid_ > 0) ::kill(pid_, signal_number);
  }

  bool has_exited() const {
    siginfo_t state{};
    return pid_ <= 0 || ::waitid(P_PID, static_cast<id_t>(pid_), &state, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           state.si_pid != 0;
  }

  /// Returns the exit code, or the negated number of the terminating signal.
  int wait() {
    if (pid_ > 0) ::waitpid(pid_, &status_, 0);
    pid_ = 0;
    return WIFEXITED(status_) ? WEXITSTATUS(status_) : -WTERMSIG(status_);
  }

  std::string read_output() const {
    std::ostringstream text;
    text << std::ifstream(directory_.get_path() / "output").rdbuf();
    return text.str();
  }

  bool wait_for_output(std::string_view text) const {
    return wait_until([&] { return read_output().contains(text); });
  }

 private:
  TempDirectory directory_;
  pid_t pid_ = 0;
  int status_ = 0;
};

}  // namespace loopcurb
