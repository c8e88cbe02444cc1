#include "tierline/machine/device_file.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/embedded.hpp"
#include "tierline/io/toml.hpp"

namespace tierline {
namespace {

/// A quantity is text with its unit. A bare integer goes to the same parser, which takes it or asks for a
/// unit.
template <class Parse>
auto parse_field(const TomlField& field, const Parse& parse) {
  const std::string text = field.is_integer() ? std::to_string(field.integer()) : field.text();
  try {
    return parse(text);
  } catch (const InputError& error) {
    throw error.at(field.place());
  }
}

Count parse_device_count(std::string_view text) { return parse_count(text, 1, limits::devices); }
Seconds parse_latency(std::string_view text) { return {static_cast<double>(parse_picoseconds(text)) / 1e12}; }
std::string parse_text(std::string_view text) { return std::string(text); }

template <class Enum>
Enum read_name(const TomlField& field, std::string_view kind) {
  return parse_field(field, [&](std::string_view text) { return parse_name<Enum>(text, kind); });
}

/// One table of a device file. Each key that it has replaces the value from the files beneath it.
class Section {
 public:
  Section(TomlField table, std::string_view origin) : m_table(std::move(table)), m_origin(origin) {}

  std::optional<TomlField> find(std::string_view key) {
    m_known_keys.push_back(key);
    return m_table.find(key);
  }

  void text(std::string_view key, std::string& target) {
    if (const auto field = find(key)) target = field->text();
  }

  void flag(std::string_view key, bool& target) {
    if (const auto field = find(key)) target = field->boolean();
  }

  template <class T, class Parse>
  void figure(std::string_view key, MaybeFigure<T>& target, const Parse& parse) {
    const auto field = find(key);
    if (!field) return;
    if (field->is_text() && lower_case(field->text()) == "unknown") {
      target.reset();
    } else if (!field->is_table()) {
      target = Figure<T>{parse_field(*field, parse), std::string(m_origin)};
    } else {
      field->allow_only(make_names("value", "source", "confidence"));
      const auto source = field->find("source");
      const auto confidence = field->find("confidence");
      target =
          Figure<T>{parse_field(field->at("value"), parse), source ? source->text() : std::string(m_origin),
                    confidence ? read_name<Confidence>(*confidence, "confidence") : Confidence::user};
    }
  }

  /// Calls `read` on the table under `key`, if there is one.
  template <class Read>
  void section(std::string_view key, const Read& read) {
    const auto table = find(key);
    if (!table) return;
    Section inner(*table, m_origin);
    read(inner);
    inner.refuse_unread_keys();
  }

  void refuse_unread_keys() const { m_table.allow_only(m_known_keys); }

 private:
  TomlField m_table;
  std::string_view m_origin;
  std::vector<std::string_view> m_known_keys;
};

void read_tier(Section& section, Resource resource, std::optional<Tier>& slot) {
  Tier& tier = slot ? *slot : slot.emplace();
  section.text("name", tier.name);
  section.text("managed_by", tier.managed_by);
  section.text("hidden_costs", tier.hidden_costs);

  const auto old_peak = tier.bandwidth;
  section.figure("bandwidth", tier.bandwidth, parse_byte_rate);
  // A rate measured on the original says nothing about a part with another peak.
  if (old_peak && tier.bandwidth && old_peak->value != tier.bandwidth->value) tier.measured_bandwidth.reset();
  section.figure("measured_bandwidth", tier.measured_bandwidth, parse_byte_rate);
  section.figure("latency", tier.latency, parse_latency);
  if (is_link(resource)) return;

  section.figure("capacity", tier.capacity, parse_size);
  if (const auto owner = section.find("owner")) tier.owner = read_name<Owner>(*owner, "owner");
  if (tier.owner) return;
  if (resource == Resource::registers) {
    tier.owner = Owner::thread;
  } else if (resource == Resource::sram) {
    tier.owner = Owner::block;
  } else {
    tier.owner = is_device_memory(resource) ? Owner::chip : Owner::host;
  }
}

void read_scale_up(Section& section, Topology& topology) {
  section.figure("domain", topology.domain, parse_device_count);
  section.figure("pair_bandwidth", topology.pair_bandwidth, parse_byte_rate);
  section.flag("spans_hosts", topology.link_spans_hosts);
  if (const auto fabric = section.find("topology")) topology.fabric = read_name<Fabric>(*fabric, "topology");
}

void read_layer(Section& file, Machine& machine) {
  file.text("name", machine.name);
  file.text("vendor", machine.vendor);
  file.text("note", machine.note);
  if (const auto count = file.find("devices_per_host")) {
    machine.topology.devices_per_host = parse_field(*count, parse_device_count);
  }
  if (const auto names = file.find("driver_names")) {
    machine.driver_names.clear();
    for (const TomlField& name : names->list()) machine.driver_names.push_back(name.text());
  }
  file.flag("host_staging", machine.topology.host_staging);
  file.section("chip", [&](Section& chip) {
    chip.text("unit_name", machine.unit_name);
    chip.flag("fp4_includes_nvfp4", machine.fp4_includes_nvfp4);
    chip.figure("units", machine.units, parse_device_count);
    chip.figure("compute_capability", machine.compute_capability, parse_text);
    chip.figure("clock_mhz", machine.clock_mhz, parse_device_count);
    chip.figure("tensor_clock_mhz", machine.tensor_clock_mhz, parse_device_count);
    chip.figure("power_watts", machine.power_watts, parse_device_count);
  });
  file.section("peak", [&](Section& peaks) {
    for (const Precision precision : every<Precision>) {
      const auto old_peak = value_of(machine.peaks[precision]);
      peaks.figure(name_of(precision), machine.peaks[precision], parse_flop_rate);
      if (old_peak && old_peak != value_of(machine.peaks[precision]))
        machine.measured_peaks[precision].reset();
    }
  });
  file.section("measured_peak", [&](Section& peaks) {
    for (const Precision precision : every<Precision>)
      peaks.figure(name_of(precision), machine.measured_peaks[precision], parse_flop_rate);
  });
  for (const Resource resource : every<Resource>) {
    if (resource == Resource::compute) continue;
    file.section(name_of(resource), [&](Section& tier) {
      read_tier(tier, resource, machine.tiers[resource]);
      if (resource == Resource::link) read_scale_up(tier, machine.topology);
    });
  }
  file.refuse_unread_keys();
}

/// `read_base` turns the name after `extends` into the machine to start from.
template <class ReadBase>
Machine read_on_base(const Document& document, const ReadBase& read_base) {
  const toml::table table = parse_toml(document);
  const TomlField root(table);
  root.require_version(device_format_version);
  Section file(root, document.name);
  file.find("format_version");
  const auto base = file.find("extends");
  Machine machine = base ? parse_field(*base, read_base) : Machine{};
  // A variant must not pass for the device that it extends.
  const std::filesystem::path path = document.name;
  machine.id = machine.name = (path.extension() == ".toml" ? path.stem() : path.filename()).string();
  read_layer(file, machine);
  const bool is_built_in = std::ranges::count(embedded_devices(), document.name, &EmbeddedFile::name) > 0;
  if (is_built_in) machine.product = machine.id;
  return machine;
}

/// Read once, since every device of the catalogue extends one.
const std::vector<Machine>& families() {
  static const std::vector<Machine> all = [] {
    std::vector<Machine> machines;
    for (const EmbeddedFile& file : embedded_device_families()) {
      machines.push_back(read_on_base(as_document(file), [](std::string_view) { return Machine{}; }));
    }
    return machines;
  }();
  return all;
}

Machine family(std::string_view name) {
  return families()[require_name(name, names_in(families(), &Machine::id), "family")];
}

Machine family_or_device(std::string_view name) {
  auto names = names_in(families(), &Machine::id);
  if (find_name(name, names)) return family(name);
  const auto devices = names_in(embedded_devices(), &EmbeddedFile::name);
  if (const auto index = find_name(name, devices))
    return read_on_base(as_document(embedded_devices()[*index]), family);
  names.insert(names.end(), devices.begin(), devices.end());
  throw InputError("there is no built-in device or family " + in_quotes(name),
                   suggest(name, names).value_or("`tierline devices` lists the devices"));
}

}  // namespace

Machine read_device(const Document& document) {
  Machine machine = read_on_base(document, family_or_device);
  if (machine.product.empty()) machine.product = machine.name;
  within(document.name, [&] { require_complete(machine); });
  return machine;
}

void override_figure(Machine& machine, std::string_view assignment, std::string_view flag) {
  within(std::string(flag), [&] {
    const std::size_t equals = assignment.find('=');
    const std::string path = lower_case(trimmed(assignment.substr(0, equals)));
    const auto keys = split(path, '.');
    if (equals == std::string_view::npos || keys.size() > 2) {
      throw InputError(in_quotes(assignment) + " is not KEY=VALUE", "write it like memory.bandwidth=2TB/s");
    }
    const std::string value(trimmed(assignment.substr(equals + 1)));
    toml::table table;
    if (value == "true" || value == "false") {
      table.insert(keys.back(), value == "true");
    } else {
      table.insert(keys.back(), value);
    }
    toml::table outer;
    if (keys.size() == 2) outer.insert(keys.front(), table);
    Section file(TomlField(keys.size() == 2 ? outer : table), flag);
    read_layer(file, machine);
    machine.overrides.emplace_back(assignment);
  });
}

void require_complete(const Machine& machine) {
  if (!capacity(machine, Resource::memory) || !bandwidth(machine, Resource::memory)) {
    throw InputError("memory.capacity or memory.bandwidth is missing",
                     R"(under [memory], give both: capacity = "80GiB" and bandwidth = "2TB/s", say)");
  }
  if (std::ranges::none_of(machine.peaks.values, [](const auto& figure) { return figure.has_value(); })) {
    throw InputError("the device has no peak rate", R"(under [peak], give one such as bf16 = "300TFLOP/s")");
  }
  const auto& domain = machine.topology.domain;
  const bool has_rate = bandwidth(machine, Resource::link).has_value();
  if (has_rate ? !domain : domain && domain->value > 1) {
    throw InputError(
        "a scale-up link needs both link.bandwidth and link.domain",
        "give its one-way rate and the number of devices that it joins, or set link.domain to 1");
  }
}

}  // namespace tierline
