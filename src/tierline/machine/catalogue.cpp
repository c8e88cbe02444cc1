#include "tierline/machine/catalogue.hpp"

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/embedded.hpp"
#include "tierline/machine/device_file.hpp"

namespace tierline {

Document find_device_file(std::string_view reference) {
  const auto ids = names_in(embedded_devices(), &EmbeddedFile::name);
  if (const auto index = find_name(reference, ids)) return as_document(embedded_devices()[*index]);
  if (looks_like_path(reference, ".toml")) return read_document(reference);
  throw InputError(
      "unknown device " + in_quotes(reference),
      suggest(reference, ids)
          .value_or("`tierline devices` lists the catalogue; for other hardware, give a device file"));
}

Machine load_device(std::string_view reference) { return read_device(find_device_file(reference)); }

const std::vector<Machine>& catalogue() {
  static const std::vector<Machine> machines = [] {
    std::vector<Machine> all;
    for (const EmbeddedFile& file : embedded_devices()) all.push_back(read_device(as_document(file)));
    return all;
  }();
  return machines;
}

}  // namespace tierline
