// A library that answers as NVML would for a hot, busy GPU with NVLink, whose driver lacks one of the calls.
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): the names are NVIDIA's.
namespace {

template <class T>
int reply(T* where, T value) {
  *where = value;
  return 0;
}

}  // namespace

extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char* id, void** /*device*/) {
  return std::strcmp(id, "0000:17:00.0");
}
int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  return std::strncpy(text, "580.65.06", size) == text ? 0 : 1;
}
int nvmlDeviceGetClockInfo(void* /*device*/, int clock, unsigned* mhz) {
  return reply(mhz, clock == 1 ? 1410U : 2619U);
}
int nvmlDeviceGetPowerUsage(void* /*device*/, unsigned* milliwatts) { return reply(milliwatts, 689'700U); }
int nvmlDeviceGetUtilizationRates(void* /*device*/, unsigned* percent) { return reply(percent, 85U); }
int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*device*/, unsigned long long* bits) {
  return reply(bits, 0x24ULL);
}
int nvmlDeviceGetNvLinkState(void* /*device*/, unsigned link, unsigned* is_up) {
  return link == 2 ? reply(is_up, 1U) : 3;
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
