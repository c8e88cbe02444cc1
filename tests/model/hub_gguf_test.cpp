#include "support/environment.hpp"
#include "support/gguf_file.hpp"
#include "support/server.hpp"
#include "support/support.hpp"
#include "tierline/io/json.hpp"
#include "tierline/model/load.hpp"

#ifdef TIERLINE_HAS_CURL

namespace tierline::test::web::hub_gguf {
namespace {

TEST(HubGguf, ASplitModelReadsAsItDoesFromADisk) {
  const Scratch scratch;
  gguf::File whole = gguf::dense_file("llama", {32, 4096, 32, 8, 128, 14336, 128'256}, gguf::q8_0);
  gguf::add_tokenizer(whole, 128'256);
  std::filesystem::create_directory("Q8_0");
  std::map<std::string, gguf::Image> images;
  Json listed = Json::array({{{"rfilename", "m-Q4_0.gguf"}}});
  for (const auto& [name, part] : gguf::split_file(whole, "Q8_0/m-Q8_0", 3)) {
    gguf::write_sparse(name, part);
    images["/org/M-GGUF/resolve/main/" + name] = gguf::image_of(part);
    listed.push_back({{"rfilename", name}});
  }
  const Server storage([&](const Request& request) {
    const gguf::Image& image = images.at(request.target);
    return ranged(request, image.header, image.size);
  });
  const Server server([&](const Request& request) {
    if (images.contains(request.target)) return redirect_to(storage.url() + request.target);
    return Response{.body = Json{{"siblings", listed}}.dump()};
  });
  Variables variables;
  variables.set("HF_ENDPOINT", server.url());
  variables.set("HF_HUB_OFFLINE", std::nullopt);

  const Model remote = load_model("org/M-GGUF:Q8_0");
  const Model local = load_model("Q8_0");
  // Llama 3.1 8B: its matrices at 34 bytes for 32 weights, and 65 norms of 4,096 floats.
  constexpr Count norms = Count{65} * 4096;
  EXPECT_EQ(remote.stored_sizes->decoder, Bytes(((8'030'261'248 - norms) / 32 * 34) + (norms * 4)));
  EXPECT_EQ(remote.stored_sizes->decoder, local.stored_sizes->decoder);
  EXPECT_EQ(remote.name, local.name);
  EXPECT_LT(storage.bytes_sent(), 20'000'000);
  EXPECT_LE(storage.requests().size(), 8U);
}

}  // namespace
}  // namespace tierline::test::web::hub_gguf

#endif
