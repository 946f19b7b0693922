loopcurb_tests(core loopcurb::core)
