loopcurb_tests(store loopcurb::store Boost::headers)
