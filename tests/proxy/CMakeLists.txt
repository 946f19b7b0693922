loopcurb_tests(proxy loopcurb::proxy loopcurb::config loopcurb::sim)
