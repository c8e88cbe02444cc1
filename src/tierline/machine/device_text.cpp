#include "tierline/machine/device_text.hpp"

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/io/json.hpp"
#include "tierline/machine/device_file.hpp"

namespace tierline {
namespace {

/// JSON's escapes are also TOML's.
std::string toml_string(std::string_view text) { return Json(printable(text)).dump(); }

}  // namespace

std::string with_unit(Count count) { return std::to_string(count); }
std::string with_unit(Bytes size) { return fmt::format("{} B", size.value); }
std::string with_unit(ByteRate rate) { return fmt::format("{:.6f} GB/s", rate.value / 1e9); }
std::string with_unit(FlopRate rate) { return fmt::format("{:.3f} GFLOP/s", rate.value / 1e9); }
std::string with_unit(Seconds time) { return fmt::format("{:.2f} ns", time.value * 1e9); }

DeviceText::DeviceText(std::string_view origin)
    : m_text(fmt::format("# {}\nformat_version = {}\n", printable(origin), device_format_version)) {}

void DeviceText::table(std::string_view name) { m_text += fmt::format("\n[{}]\n", name); }

void DeviceText::text(std::string_view key, std::string_view value) {
  m_text += fmt::format("{} = {}\n", key, toml_string(value));
}

void DeviceText::count(std::string_view key, Count value) { m_text += fmt::format("{} = {}\n", key, value); }

void DeviceText::add_figure(std::string_view key, std::string_view value, std::string_view source,
                            Confidence confidence) {
  m_text += fmt::format("{} = {{ value = {}, source = {}, confidence = \"{}\" }}\n", key, toml_string(value),
                        toml_string(source), name_of(confidence));
}

}  // namespace tierline
