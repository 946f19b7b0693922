loopcurb_tests(integration loopcurb::app loopcurb::wire nlohmann_json::nlohmann_json ZLIB::ZLIB PkgConfig::zstd)
add_dependencies(integration_tests loopcurb)

# The output that each demo scenario must print, in order.
string(JOIN ".*" expected_demo_output
       "12 steps[^\n]*max_steps" "Caching saved [$]0[.]1" "changed on 4 steps" "loop\n" "Sub-agents spent [$]0[.]0*[1-9]"
       "budget\n" "[1-9] waited and 0 were refused" "Tools run: 0[^\n]*not allowed" "Tools run: 0[^\n]*must confirm"
       "refund_limit dropped" "Retries: 1" "Estimated calls: 1" "Unpriced calls: 2" "would have changed [1-9]"
       "--keep-running")
add_test(NAME Demo.PrintsResultOfEveryScenario COMMAND loopcurb demo --port 0 --admin-port 0)
set_tests_properties(Demo.PrintsResultOfEveryScenario PROPERTIES PASS_REGULAR_EXPRESSION "${expected_demo_output}" TIMEOUT 180)
