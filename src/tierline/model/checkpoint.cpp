#include "tierline/model/checkpoint.hpp"

#include "tierline/model/read_config.hpp"

namespace tierline {

Model read_checkpoint_config(const Document& config, const Folder& /*folder*/, const std::string& /*stem*/) {
  Model model = read_config(config);
  if (parse_json_object(config).contains("quantization_config"))
    model.unread_quantization = "quantization_config";
  return model;
}

void add_safetensors(Model& /*model*/, const Folder& /*folder*/) {}

}  // namespace tierline
