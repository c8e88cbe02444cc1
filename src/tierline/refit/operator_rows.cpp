#include <algorithm>
#include <functional>
#include <map>

#include <fmt/format.h>

#include "tierline/core/error.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/csv.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/refit/measurement.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline::refit {
namespace {

struct OperatorRow {
  const CsvTable& table;
  const CsvRow& row;

  [[nodiscard]] const std::string& operator[](std::string_view column) const {
    return cell_of(table, row, column);
  }
  [[nodiscard]] Count count(std::string_view column) const {
    return parse_count((*this)[column], 0, max_count);
  }
  [[nodiscard]] std::string joined(std::initializer_list<std::string_view> columns) const {
    std::string text;
    for (const std::string_view column : columns) text += (*this)[column] + " ";
    return text;
  }
  /// "vidur a100-sxm-80 bf16 m=8 n=4096 k=4096".
  [[nodiscard]] std::string label() const {
    std::vector<std::string> words;
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      const std::string& cell = row.cells[i];
      if (cell.empty() || table.columns[i] == "time_us") continue;
      words.push_back(
          cell.find_first_not_of("0123456789") == std::string::npos ? table.columns[i] + "=" + cell : cell);
    }
    return fmt::format("{}", fmt::join(words, " "));
  }
  /// Timed by aiconfigurator, inside an engine or with nccl-tests.
  [[nodiscard]] bool is_in_engine() const { return (*this)["source"].starts_with("aic-"); }
};

/// A row as an operator. `heading` is set for sizes that language models use, in the common formats.
struct LoweredRow {
  SingleOperator op;
  std::string subject;
  std::string heading;
};

WeightScheme scheme_named(const std::string& name) {
  const auto with = [&](const Encoding& encoding) {
    return WeightScheme{name, [encoding](const Model&, const WeightSite& site) {
                          return is_layer_matrix(site.kind) ? std::optional(encoding) : std::nullopt;
                        }};
  };
  if (name == "fp8-block")
    return with({{.name = "fp8", .block_bits = 8, .tile_side = 128, .tile_bytes = 4}, formats::fp8});
  if (name == "mxfp4-w4a16") return with({formats::mxfp4});
  const std::map<std::string, std::string> ours{
      {"", "bf16"}, {"int8", "w8a8"}, {"w8a16", "int8"}, {"w4a16", "int4"}};
  return parse_weight_scheme(ours.contains(name) ? ours.at(name) : name);
}

std::optional<LoweredRow> gemm_row(const OperatorRow& row, const Numerics& numerics, Machine& /*machine*/) {
  const GemmShape shape{row.count("m"), row.count("n"), row.count("k")};
  const std::map<std::string, std::string> headings{{"bf16", "GEMM, 16-bit"}, {"fp8", "GEMM, fp8"}};
  const bool is_typical = std::min(shape.n, shape.k) >= 1024 && headings.contains(row["dtype"]);
  return {{lower_gemm(shape, numerics), row.joined({"n", "k"}), is_typical ? headings.at(row["dtype"]) : ""}};
}

std::optional<LoweredRow> attention_row(const OperatorRow& row, const Numerics& numerics,
                                        Machine& /*machine*/) {
  const AttentionShape shape{row.count("batch"),
                             row.count("q_len"),
                             row.count("kv_len"),
                             row.count("heads"),
                             row.count("kv_heads"),
                             row.count("head_dim"),
                             row.count("window") > 0 ? row.count("window") : no_window};
  const bool is_typical = row["kv_dtype"] == "bf16" && shape.window == no_window && shape.context >= 512 &&
                          shape.heads >= 8 && shape.heads <= 16 * shape.kv_heads;
  return {{lower_attention(shape, numerics, AttentionKernel::flash),
           row.joined({"heads", "kv_heads", "head_dim"}), is_typical ? "Attention" : ""}};
}

/// With DeepSeek-V3's sizes, and lowered as a model's layer is.
std::optional<LoweredRow> latent_row(const OperatorRow& row, const Numerics& numerics, Machine& /*machine*/) {
  constexpr Count entry = 576;
  constexpr LatentForm form{.latent = 512, .key_dim = 192, .value_dim = 128, .expanded = 256};
  const Count heads = row.count("heads");
  ProgramBuilder builder(Fusion::full);
  const AttentionInputs inputs{
      builder.add(Tensor{"queries", per_token, heads * form.key_dim, formats::bf16, Role::activations,
                         Lifetime::step}),
      builder.add(
          Tensor{"cache", {Axis::context}, entry, numerics.storage.kv, Role::kv_cache, Lifetime::step})};
  const Attention attention{.heads = heads,
                            .head_dim = entry,
                            .latent = form,
                            .precision = numerics.attention.precision,
                            .converts_cache = numerics.attention.converts};
  Tensor& result = builder[add_attention(builder, inputs, attention, AttentionKernel::flash)];
  result.lifetime = Lifetime::step;
  const Step step{{{row.count("batch"), row.count("q_len"), row.count("kv_len") - row.count("q_len")}}};
  return {{{std::move(builder).finish(), step}, "latent " + row["heads"]}};
}

std::optional<LoweredRow> moe_row(const OperatorRow& row, const Numerics& numerics, Machine& /*machine*/) {
  const std::string& routing = row["routing"];
  const Plan plan{.numerics = numerics,
                  .parallel = {.tensor = row.count("tp") * row.count("ep"), .expert = row.count("ep")},
                  .routing = parse_routing(routing.starts_with("balanced")
                                               ? "balanced"
                                               : "power-law:" + routing.substr(routing.rfind('_') + 1))};
  const MoeShape shape{row.count("tokens"), row.count("hidden"), row.count("intermediate"),
                       row.count("experts"), row.count("top_k")};
  return {{lower_moe(shape, plan), row.joined({"hidden", "intermediate", "experts"}),
           row["dtype"] == "bf16" || row["dtype"] == "fp8" ? "MoE" : ""}};
}

std::optional<LoweredRow> streaming_row(const OperatorRow& row, const Numerics& numerics,
                                        Machine& /*machine*/) {
  const MatrixShape shape{row.count("rows"), row.count("cols"), numerics.storage.plain};
  const std::string& op = row["op"];
  if (op.ends_with("norm")) return {{lower_norm(shape), row["cols"]}};
  if (op == "softmax") return {{lower_softmax(shape), row["cols"]}};
  if (op != "quantize_fp8")
    return {{lower_elementwise(shape, {.inputs = op == "add" || op.ends_with("mul") ? 2 : 1}), row["cols"]}};
  // It reads two bytes and writes one, as a sum of half as many elements does.
  return {
      {lower_elementwise({shape.rows, ceil_div(shape.columns, Count{2}), shape.format}, {}), row["cols"]}};
}

/// Nothing where the source does not say what joins the devices.
std::optional<LoweredRow> collective_row(const OperatorRow& row, const Numerics& /*numerics*/,
                                         Machine& machine) {
  if (row["link"].starts_with("unverified") || row["link"].ends_with("unspecified")) return std::nullopt;
  const Count ranks = row.count("ranks");
  machine.topology.devices_per_host = std::max<Count>(ranks / row.count("nodes"), 1);
  // A device's share of the adapters in AWS's p4de and in Google's a3-mega.
  if (row["source"] == "aws" && machine.id == "a100-sxm-80")
    override_figure(machine, "network.bandwidth=50Gb/s", "p4de");
  if (row["source"] == "gcp-a3mega") override_figure(machine, "network.bandwidth=200Gb/s", "a3-mega");
  // A send puts as much on the link as does an all-gather of twice the size between two.
  const bool sends = row["op"] == "send_recv";
  const Collective collective{
      sends ? Collective::Kind::all_gather : parse_name<Collective::Kind>(row["op"], "op"), ranks};
  return {{lower_collective(collective, {row.count("bytes") * (sends ? 2 : 1)}), row["bytes"],
           row["link"] == "nvlink" && row.count("nodes") == 1 ? "Collectives" : ""}};
}

/// From a source such as "aic-trtllm-1.3.0rc20".
std::optional<EngineRelease> engine_in(const OperatorRow& row) {
  const auto words = split(row["source"], '-');
  if (!row.is_in_engine() || words[1] == "nccl") return std::nullopt;
  return parse_release(fmt::format("{}@{}", words[1] == "trtllm" ? "tensorrt-llm" : words[1], words[2]));
}

struct OperatorFile {
  const char* name;
  const char* family;
  std::optional<LoweredRow> (*lower)(const OperatorRow&, const Numerics&, Machine&);
};

std::optional<Measurement> measurement_of(const OperatorRow& row, const OperatorFile& file) {
  const std::vector<Machine>& devices = catalogue();
  Machine machine = devices[require_name(row["device"], names_in(devices, &Machine::id), "device")];
  // Attention's dtype is that of its arithmetic, which follows from the cache's.
  const bool attends = !row["kv_dtype"].empty();
  const Storage storage =
      choose_storage({.hidden = 1}, scheme_named(attends ? "" : row["dtype"]),
                     attends ? std::optional(parse_kv_format(row["kv_dtype"])) : std::nullopt);
  const auto lowered = file.lower(row, choose_numerics(storage, machine), machine);
  if (!lowered) return std::nullopt;

  constexpr double typical_weight = 0.4;
  constexpr double other_weight = 0.15;
  const bool is_typical = row.is_in_engine() && !lowered->heading.empty();
  Measurement result{{.job = job_of(lowered->op, machine, engine_in(row), storage),
                      .measured = {parse_positive(row["time_us"]) / 1e6},
                      .weight = is_typical ? typical_weight : other_weight,
                      .source = row.is_in_engine() ? "aiconfigurator" : row["source"]},
                     file.family,
                     is_typical ? lowered->heading : fmt::format("Other {}", file.family),
                     row["device"],
                     lowered->subject,
                     attends ? row["kv_dtype"] : row["dtype"],
                     row.label()};
  const bool has_own_traits = !row.is_in_engine() || row["link"].ends_with("pcie");
  result.job.platform.device[Kinship::own] = has_own_traits ? "harness " + row["source"] : "";
  if (row["op"] == "send_recv") result.job.timeline[0].stages[0][0].kernels.variant = Variant::send;
  return result;
}

}  // namespace

std::vector<Measurement> read_operator_rows(const std::filesystem::path& folder) {
  std::vector<Measurement> all;
  for (const OperatorFile& file :
       {OperatorFile{"gemm.csv", "products", gemm_row},
        OperatorFile{"attention.csv", "attention", attention_row},
        OperatorFile{"mla.csv", "attention", latent_row}, OperatorFile{"moe.csv", "experts", moe_row},
        OperatorFile{"elementwise.csv", "streaming", streaming_row},
        OperatorFile{"collectives.csv", "collectives", collective_row}}) {
    const CsvTable table = parse_csv(read_document(folder / file.name));
    for (const CsvRow& row : table.rows) {
      if (auto read = within(row.place, [&] { return measurement_of({table, row}, file); }))
        all.push_back(*std::move(read));
    }
  }
  return all;
}

}  // namespace tierline::refit
