include(GNUInstallDirs)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS loopcurb)
install(DIRECTORY config/ DESTINATION ${CMAKE_INSTALL_DATADIR}/loopcurb)
install(DIRECTORY dashboards deploy DESTINATION ${CMAKE_INSTALL_DATADIR}/loopcurb REGEX "/dashboards/(source|lint)$" EXCLUDE)
install(FILES README.md CHANGELOG.md src/policy/prices/genai-prices.LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# Only the .deb contains these files, since their paths are outside the install prefix.
install(FILES config/loopcurb.yaml DESTINATION /etc/loopcurb COMPONENT service EXCLUDE_FROM_ALL)
install(FILES deploy/debian/loopcurb.service DESTINATION /lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PackageContents.cmake)
set(CPACK_PACKAGE_FILE_NAME loopcurb-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "loopcurb project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Proxy that limits the steps and spend of AI agents")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It proxies calls from agents to their model providers, meters each call,
stops runaway loops, and enforces team budgets.")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, tzdata")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Searched first, so that libgcc_s resolves to Debian's package and not to the compiler's own copy.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS /lib/${CMAKE_LIBRARY_ARCHITECTURE})
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)

set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
