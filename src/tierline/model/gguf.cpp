#include "tierline/model/gguf.hpp"

#include "tierline/core/error.hpp"

namespace tierline {

Model read_gguf(const Folder& /*folder*/, const std::string& file) {
  throw InputError(file + ": GGUF files are not supported", "give the model's config.json");
}

}  // namespace tierline
