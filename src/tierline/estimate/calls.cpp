#include "tierline/estimate/calls.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "tierline/core/overloaded.hpp"
#include "tierline/estimate/chip.hpp"
#include "tierline/ledger/floor.hpp"
#include "tierline/ledger/links.hpp"
#include "tierline/ledger/work.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/program/attention_geometry.hpp"
#include "tierline/program/product_geometry.hpp"

namespace tierline {
namespace {

double real(Count count) { return static_cast<double>(count); }

/// Engines accumulate in fp32 and leave fp32 unrounded, which llama.cpp alone does not. On a CPU every format
/// goes through fp32 vectors, if only for its scales.
ArithmeticRate arithmetic_rate(Precision precision, const Machine& machine, bool in_llama_cpp) {
  using enum Precision;
  static constexpr EnumMap<Precision, Precision> strict{{fp32, fp32, fp16, bf16, fp16, fp8, fp8, int8, fp4}};
  static constexpr EnumMap<Precision, double> widths{{2, 2, 1, 1, 1, 0.5, 0.5, 0.5, 0.25}};
  const Precision usual = in_llama_cpp ? precision : strict[precision];
  for (const Precision each : {is_cpu(machine) ? fp32 : usual, precision}) {
    if (const auto& rate = machine.peaks[each]) return {rate->value, widths[precision]};
  }
  return {vector_peak(machine), widths[precision]};
}

Part part_for(Resource link) {
  if (link == Resource::network) return Part::network;
  return link == Resource::link ? Part::link : Part::pcie;
}

Seconds wire_time(const Leg& leg, Count ranks_on_link, const Machine& machine) {
  const auto rate = leg.resource == Resource::link ? link_bandwidth(machine, ranks_on_link)
                                                   : tierline::bandwidth(machine, leg.resource);
  return rate ? leg.bytes / *rate : Seconds{};
}

/// Goes through a program's operators in order, and lists what an engine launches for them.
class CallLister {
 public:
  CallLister(const Program& program, const Step& step, const Machine& machine, bool in_llama_cpp)
      : m_program(program), m_step(step), m_machine(machine), m_in_llama_cpp(in_llama_cpp) {
    m_stage.calls.reserve(program.operators.size());
    m_stage.host.tokens = evaluate(per_token, step);
    m_stage.host.sequences = evaluate({Axis::sequences}, step);
  }

  void add(const Operator& op) {
    if (op.kernel != m_kernel) {
      m_kernel = op.kernel;
      m_is_launched = m_has_experts = false;
      m_product = m_streaming = std::nullopt;
    }
    if (evaluate(op.operands.back().rows, m_step) == 0) return;
    m_stage.host.operators += repeats_of(op);
    m_uses_host |= std::ranges::any_of(op.operands, [&](auto& each) { return tensor(each).host_share > 0; });
    if (tensor(op.operands.back()).role == Role::logits) m_stage.host.logits = bytes(op.operands.back());
    if (runs_on_host(op, m_step)) {
      m_host_work += work_of(m_program, op, m_step).matrix * repeats_of(op);
      return;
    }
    std::visit(Overloaded{[&](const Matmul& matmul) {
                            matmul.form == Matmul::Form::forward ? add_product(op, matmul)
                                                                 : add_gradient_product(op, matmul);
                          },
                          [&](const Attention& attention) { add_attention(op, attention); },
                          [&](const Recurrence&) { add_recurrence(op); },
                          [&](const Collective& collective) { add_collective(op, collective); },
                          [&](const StageCopy& copy) { add_send(op, copy); }, [](const HostCopy&) {},
                          [&](const auto&) { add_streaming(op); }},
               op.operation);
  }

  StageCalls finish() && {
    for (Call& call : m_stage.calls) {
      if (auto* product = std::get_if<ProductCall>(&call.work)) product->between = m_lasting;
      if (auto* attention = std::get_if<AttentionCall>(&call.work)) attention->between = m_lasting;
    }
    if (m_uses_host) add_offload();
    return std::move(m_stage);
  }

 private:
  [[nodiscard]] const Tensor& tensor(const Operand& operand) const {
    return m_program.tensors[operand.tensor];
  }
  [[nodiscard]] double repeats_of(const Operator& op) const {
    return real(m_program.blocks[op.block].repeats);
  }
  [[nodiscard]] Traffic bytes(const Operand& operand) const {
    return touched_bytes(tensor(operand), operand, m_step);
  }

  std::size_t launch(const Operator& op, KernelClass kernels, const decltype(Call::work)& work) {
    m_stage.calls.push_back({kernels, repeats_of(op), work});
    m_is_launched = true;
    return m_stage.calls.size() - 1;
  }

  /// Products of one input, such as the queries, keys and values, are one call with a wider matrix.
  void add_product(const Operator& op, const Matmul& matmul) {
    const Operand& input = op.operands[0];
    const Tensor& weight = tensor(op.operands[1]);
    const KernelClass kernels{weight.bank ? Part::experts : Part::matmul,
                              variant_of(matmul, weight.format, m_in_llama_cpp)};
    if (!m_product || m_input != input.tensor || m_stage.calls[*m_product].kernels != kernels) {
      const double m = evaluate(input.rows, m_step);
      // Whatever its format, the input was made as wide as the output is.
      const Traffic row = tensor(op.operands.back()).row_bytes *
                          (real(weight.columns) / real(tensor(op.operands.back()).columns));
      ProductCall call{.m = m,
                       .k = real(weight.columns),
                       .matrices = experts_read(weight, m_step),
                       .input = row * m,
                       .rate = arithmetic_rate(matmul.precision, m_machine, m_in_llama_cpp)};
      if (weight.bank && weight.sharding != Sharding::columns && tensor(input).rows.axis != Axis::routed) {
        call.sorted = row * (evaluate(per_pooled_token, m_step) * real(weight.bank->top_k));
        m_stage.host.experts += real(experts_in(weight)) * repeats_of(op);
      }
      m_input = input.tensor;
      m_product = launch(op, kernels, call);
    }
    auto& call = std::get<ProductCall>(m_stage.calls[*m_product].work);
    call.n += evaluate(op.operands[1].rows, m_step);
    call.weights += bytes(op.operands[1]);
    call.output += bytes(op.operands.back());
    m_lasting += bytes(op.operands[1]) * repeats_of(op);
    m_has_experts |= weight.bank.has_value();
  }

  /// The products that were one call have one for each gradient: a longer sum, or a taller result.
  void add_gradient_product(const Operator& op, const Matmul& matmul) {
    const bool makes_weights = matmul.form == Matmul::Form::weight_gradient;
    const Operand& right = op.operands[1];
    const bool is_routed = tensor(makes_weights ? op.operands.back() : right).bank.has_value();
    const KernelClass kernels{is_routed ? Part::experts : Part::matmul,
                              variant_of(matmul, tensor(right).format, false)};
    const ProductShape shape = shape_of(m_program, op, matmul, m_step);
    const bool goes_on = m_product && m_stage.calls[*m_product].kernels == kernels &&
                         m_input == (makes_weights ? right : op.operands[2]).tensor;
    if (!goes_on) {
      m_product = launch(op, kernels,
                         ProductCall{.n = shape.n,
                                     .matrices = shape.matrices,
                                     .rate = arithmetic_rate(matmul.precision, m_machine, false)});
    }
    m_input = (makes_weights ? right : op.operands.back()).tensor;
    auto& call = std::get<ProductCall>(m_stage.calls[*m_product].work);
    call.m = shape.m + (makes_weights ? call.m : 0);
    call.k = shape.k + (makes_weights ? 0 : call.k);
    call.input += bytes(op.operands[0]);
    if (!goes_on || !makes_weights) call.weights += bytes(right);
    if (!goes_on || makes_weights) call.output += bytes(op.operands.back());
    m_has_experts |= is_routed;
  }

  void add_attention(const Operator& op, const Attention& attention) {
    for (const SequenceGroup& group : m_step.groups) {
      const Step alone{{group}};
      const WorkRow work = work_of(m_program, op, alone);
      AttentionCall call{.sequences = real(group.sequences),
                         .queries = real(group.new_tokens),
                         .keys = real(visible_context(group, attention.window, attention.reach)),
                         .heads = real(attention.heads),
                         .kv_heads = real(attention.kv_heads),
                         .work = work.matrix,
                         .padded_work = work.scheduled_matrix,
                         .rate = arithmetic_rate(attention.precision, m_machine, m_in_llama_cpp)};
      if (!is_naive(attention)) call.scores = call.sequences * call.heads * attended_pairs(attention, group);
      Variant variant = Variant::sixteen_bit;
      for (const Operand& operand : op.operands) {
        const bool is_cache = operand.side == Side::right;
        (is_cache ? call.cache : call.activations) += touched_bytes(tensor(operand), operand, alone);
        if (is_cache) variant = variant_of(attention, tensor(operand).format);
      }
      m_lasting += call.cache * repeats_of(op);
      launch(op, {group.new_tokens > most_decode_queries ? Part::attention : Part::decode_attention, variant},
             call);
    }
  }

  [[nodiscard]] Seconds arithmetic_time(const Operator& op) const {
    const WorkRow work = work_of(m_program, op, m_step);
    const Seconds on_vectors = work.vector / vector_peak(m_machine);
    if (work.matrix.value == 0) return on_vectors;
    return on_vectors + (work.matrix / arithmetic_rate(work.precision, m_machine, m_in_llama_cpp).peak);
  }

  void add_recurrence(const Operator& op) {
    StreamingCall call{.launches = 1, .arithmetic = arithmetic_time(op)};
    for (const Operand& operand : op.operands) call.bytes += bytes(operand);
    launch(op, {Part::recurrence}, call);
  }

  /// The terms of a product cover the quantizing of its input, and those of experts all that is around them.
  void add_streaming(const Operator& op) {
    const Operand& result = op.operands.back();
    const bool quantizes = op.operands.size() == 2 && tensor(result).role == Role::activations &&
                           bits_per_element(tensor(result).format) < 16;
    if (quantizes || m_has_experts) return;
    const bool rides = m_is_launched;
    if (!m_streaming) m_streaming = launch(op, {Part::streaming}, StreamingCall{});
    auto& call = std::get<StreamingCall>(m_stage.calls[*m_streaming].work);
    (rides ? call.fused : call.launches) += 1;
    call.arithmetic += arithmetic_time(op);
    for (const Operand& operand : op.operands)
      (operand.route == Route::through_memory ? call.bytes : call.spared) += bytes(operand);
  }

  /// The legs of a journey run at the same time, and the outermost link decides which kernels are used.
  void add_journey(const Operator& op, const Journey& journey, Variant variant, TransferCall call) {
    Part part = Part::link;
    for (const auto& [resource, sent] : journey.legs) {
      call.wire = std::max(call.wire, wire_time({resource, sent}, journey.ranks_on_link, m_machine));
      part = std::max(part, part_for(resource));
    }
    // Over many hosts a sum goes up and down a tree, and not round a ring.
    if (part == Part::network && variant == Variant::all_reduce)
      call.ranks = std::min(call.ranks, 8 * std::log2(call.ranks));
    launch(op, {part, variant}, call);
  }

  void add_collective(const Operator& op, const Collective& collective) {
    const Variant variant = variant_of(collective.kind);
    const TransferCall call{
        .ranks = real(collective.ranks), .stalls = collective.stalls, .degree = collective.degree};
    Journey journey = journey_of(collective, buffer_of(m_program, op, m_step), m_machine);
    // Where PCIe carries both the traffic within a host and the adapter's, the two take turns.
    if (const RankLayout layout = lay_out_ranks(m_machine, collective.ranks, collective.stride);
        layout.groups_in_host > 1 && layout.hosts > 1) {
      const auto outer = std::ranges::find(journey.legs, Resource::network, &Leg::resource);
      TransferCall within_host = call;
      within_host.ranks = real(collective.ranks / layout.hosts);
      add_journey(op, {{journey.legs.begin(), outer}, journey.ranks_on_link}, variant, within_host);
      journey.legs.erase(journey.legs.begin(), outer);
    }
    add_journey(op, journey, variant, call);
    m_stage.host.ranks = std::max(m_stage.host.ranks, real(collective.ranks));
  }

  void add_send(const Operator& op, const StageCopy& copy) {
    if (op.operands.front().direction == Direction::read)
      add_journey(op, journey_of(copy, buffer_of(m_program, op, m_step), m_machine), Variant::send,
                  {.degree = Degree::pipeline});
  }

  /// The ledger knows what the host keeps, and whether the device waits for it.
  void add_offload() {
    const Totals totals = totals_of(price(m_program, m_step, m_machine));
    for (const bool stalls : {true, false}) {
      const auto time_on = [&](Resource resource) {
        const Traffic stalled = totals.stalled[resource];
        const auto rate = rate_for(totals, m_machine, resource);
        return rate ? (stalls ? stalled : totals.compulsory[resource] - stalled) / *rate : Seconds{};
      };
      const Seconds copying = time_on(Resource::host_link);
      const Seconds wire = std::max(copying, time_on(Resource::host));
      if (wire.value == 0) continue;
      TransferCall call{.wire = wire, .stalls = stalls};
      if (const auto rate = rate_for(totals, m_machine, Resource::host); rate && stalls)
        call.arithmetic = Traffic{m_host_work.value} / *rate;
      m_stage.calls.push_back(
          {.kernels = {Part::offload, wire > copying ? Variant::in_place : Variant::copied}, .work = call});
    }
  }

  const Program& m_program;
  const Step& m_step;
  const Machine& m_machine;
  bool m_in_llama_cpp;
  StageCalls m_stage;
  Traffic m_lasting;  ///< the weights and caches that the step reads
  bool m_uses_host = false;
  Flops m_host_work;

  // Of the kernel that the last operator was in.
  std::optional<std::uint32_t> m_kernel;
  bool m_is_launched = false;
  bool m_has_experts = false;
  std::optional<std::size_t> m_product;
  TensorId m_input = 0;
  std::optional<std::size_t> m_streaming;
};

}  // namespace

StageCalls calls_of(const Program& program, const Step& step, const Machine& machine, bool in_llama_cpp) {
  CallLister lister(program, step, machine, in_llama_cpp);
  for (const Operator& op : program.operators) lister.add(op);
  return std::move(lister).finish();
}

Call send_call(Traffic bytes, Resource link, const Machine& machine) {
  return {.kernels = {part_for(link), Variant::send},
          .work = TransferCall{.wire = wire_time({link, bytes}, 2, machine)}};
}

}  // namespace tierline
