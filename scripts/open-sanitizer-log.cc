// Linked into the Node of a TSan run. TSan opens its log at the first report, even one that is
// later dismissed, and a test that counts fds would take that for a leak.
extern "C" void __sanitizer_report_error_summary(const char* summary);

__attribute__((constructor)) static void openLog() { __sanitizer_report_error_summary(""); }
