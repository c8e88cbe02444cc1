#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "tierline/core/display.hpp"
#include "tierline/diagnose/torch_operators.hpp"
#include "tierline/diagnose/trace_analysis.hpp"
#include "tierline/machine/machine.hpp"

/// The ledger's floor for an operator of PyTorch's, from the shapes that a trace recorded.
namespace tierline {

/// What the ledger says of one call.
struct OperatorPrice {
  Flops flops;
  Traffic bytes;  ///< compulsory, at main memory
  Seconds floor;
  Resource limit = Resource::memory;
};

/// Nothing for an operator, a type or a shape that it cannot price.
std::optional<OperatorPrice> price_operator(std::string_view name, std::span<const TensorNote> inputs,
                                            const Machine& machine);

struct PricedCalls {
  OperatorCalls calls;
  std::optional<OperatorPrice> price;  ///< of one
};

/// With the peak of the arithmetic that its kernel used. It gives no price that the calls beat by more than a
/// cache explains, since their shapes cannot have told the whole story; `warnings` then gets a line.
PricedCalls price_calls(const OperatorCalls& calls, const Machine& machine,
                        std::vector<std::string>& warnings);

/// The floor over the measured time.
std::optional<Share> share_of_roof(const PricedCalls& op);

}  // namespace tierline
