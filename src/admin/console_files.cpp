#include "console_files.hpp"

#include <array>

namespace loopcurb::admin {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): the compiler deduces each size from its #embed
constexpr unsigned char kApiJs[] = {
#embed "console/api.js"
};
constexpr unsigned char kApprovalsJs[] = {
#embed "console/approvals.js"
};
constexpr unsigned char kAuditJs[] = {
#embed "console/audit.js"
};
constexpr unsigned char kChartJs[] = {
#embed "console/chart.js"
};
constexpr unsigned char kComponentsCss[] = {
#embed "console/components.css"
};
constexpr unsigned char kComponentsJs[] = {
#embed "console/components.js"
};
constexpr unsigned char kConnectJs[] = {
#embed "console/connect.js"
};
constexpr unsigned char kDomJs[] = {
#embed "console/dom.js"
};
constexpr unsigned char kFormatJs[] = {
#embed "console/format.js"
};
constexpr unsigned char kIndexHtml[] = {
#embed "console/index.html"
};
constexpr unsigned char kLayoutCss[] = {
#embed "console/layout.css"
};
constexpr unsigned char kLogoSvg[] = {
#embed "console/logo.svg"
};
constexpr unsigned char kMainJs[] = {
#embed "console/main.js"
};
constexpr unsigned char kMaxStepsJs[] = {
#embed "console/max_steps.js"
};
constexpr unsigned char kOverviewJs[] = {
#embed "console/overview.js"
};
constexpr unsigned char kRunJs[] = {
#embed "console/run.js"
};
constexpr unsigned char kRunsJs[] = {
#embed "console/runs.js"
};
// NOLINTEND(modernize-avoid-c-arrays)

constexpr auto kConsoleFiles = std::to_array<ConsoleFile>({
    {"/", kIndexHtml},
    {"/console/api.js", kApiJs},
    {"/console/approvals.js", kApprovalsJs},
    {"/console/audit.js", kAuditJs},
    {"/console/chart.js", kChartJs},
    {"/console/components.css", kComponentsCss},
    {"/console/components.js", kComponentsJs},
    {"/console/connect.js", kConnectJs},
    {"/console/dom.js", kDomJs},
    {"/console/format.js", kFormatJs},
    {"/console/layout.css", kLayoutCss},
    {"/console/logo.svg", kLogoSvg},
    {"/console/main.js", kMainJs},
    {"/console/max_steps.js", kMaxStepsJs},
    {"/console/overview.js", kOverviewJs},
    {"/console/run.js", kRunJs},
    {"/console/runs.js", kRunsJs},
});

}  // namespace

std::span<const ConsoleFile> get_console_files() { return kConsoleFiles; }

}  // namespace loopcurb::admin
