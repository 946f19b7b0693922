#pragma once

#include <stdexcept>
#include <string>

#include "support/child_process.hpp"
#include "support/temp_directory.hpp"

namespace loopcurb {

/// A self-signed certificate and its key, in files that the destructor deletes.
class Certificate {
 public:
  explicit Certificate(const std::string& subject_alt_names = "IP:127.0.0.1,DNS:localhost") {
    ChildProcess openssl({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                          "-subj", "/CN=test", "-addext", "subjectAltName=" + subject_alt_names, "-keyout",
                          get_key_file(), "-out", get_cert_file()});
    if (openssl.wait() != 0)
      throw std::runtime_error("openssl failed to create a certificate: " + openssl.read_output());
  }

  std::string get_cert_file() const { return directory_.get_path() / "cert.pem"; }
  std::string get_key_file() const { return directory_.get_path() / "key.pem"; }

 private:
  TempDirectory directory_;
};

}  // namespace loopcurb
