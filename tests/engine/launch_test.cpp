#include "tierline/engine/launch.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "support/support.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/shell.hpp"

namespace tierline::test::launches {
namespace {

using testing::Contains;
using testing::IsEmpty;

constexpr auto sglang = EngineKind::sglang;
constexpr auto llama = EngineKind::llama_cpp;

Launch launch_of(const std::string& line) { return read_launch(line).launch; }
std::vector<std::string> ignored_in(const std::string& line) { return read_launch(line).ignored; }
std::vector<std::string> notes_on(const std::string& line) { return read_launch(line).notes; }
std::string line_for(const Launch& launch) { return write_launch(launch).line; }
std::vector<std::string> notes_for(const Launch& launch) { return write_launch(launch).notes; }

std::string random_text(Random& random, std::string_view letters, Count longest) {
  std::string text;
  for (Count left = random.between(0, longest); left > 0; --left) text += random.pick(letters);
  return text;
}

constexpr std::string_view awkward_letters = "ab1 \t\n\r'\"\\$`!*?~#&|;<>(){}[]=^%-./\xC2\xA0";

/// The words that the real shell makes of `words`, each followed by a zero byte.
std::string words_by_sh(const std::string& words) {
  const Scratch scratch;
  write_file("script", R"(printf '%s\0' )" + words + " > words\n");
  EXPECT_EQ(std::system("/bin/sh script"), 0);
  return read_file("words");
}

std::string words_by_tierline(const std::string& words) {
  const auto commands = split_commands(words);
  EXPECT_EQ(commands.size(), 1U);
  std::string joined;
  for (const ShellWord& word : commands.at(0)) joined += word.text + '\0';
  return joined;
}

TEST(ShellWords, SurviveTheRealShellAndOurOwn) {
  Random random(1);
  std::string line;
  std::string expected;
  for (int i = 0; i < 2000; ++i) {
    const std::string word = random_text(random, awkward_letters, 8);
    line += shell_word(word) + " ";
    expected += word + '\0';
  }
  EXPECT_EQ(words_by_sh(line), expected);
  EXPECT_EQ(words_by_tierline(line), expected);
}

TEST(ShellWords, AreSplitAsTheRealShellSplitsThem) {
  const std::string line = R"(a\ b "c \"d\" \$e \f \\" 'g\'h"i" '' j#k \#l m\
n "o\
p" \(q\|r\) 2>errors "s;t")";
  EXPECT_EQ(words_by_tierline(line), words_by_sh(line));
}

TEST(ReadLaunch, FindsTheEngineInPastedText) {
  for (const std::string line : {
           "vllm serve org/m -tp 2",
           "$ vllm serve 'org/m' --tensor_parallel_size=2 &",
           "(venv) me@box:~$ /opt/bin/vllm serve org/m --tensor-parallel 2 > log 2>&1 &",
           "[me@box work]$ vllm serve org/m -tp 2 2>&1 | tee log",
           "# start it\nvllm serve org/m \\\r\n  -tp 2  # two cards",
           "vllm serve org/m \\  \n  # -pp 4 \\\n  -tp 2 \\",
           "vllm serve org/m \\ -tp 2",
           "vllm serve org/m \\\n> -tp 2",
           "vllm serve org/m `# two cards` \\\n\xC2\xA0 -tp 2",
           "vllm serve org/m \u2013tensor-parallel-size 2",
           "vllm.exe serve org/m `\r\n  -tp 2",
           "cd /srv && pkill llama-server; A=1 B=\"$(id -u)\" sudo -E nohup env C=2 vllm serve org/m -tp 2",
           "uv run --with vllm vllm serve -tp 2 org/m",
           "!python3.12 -u -m vllm.entrypoints.openai.api_server --model org/m -tp=2",
           "vllm bench latency --model org/m -tp 2",
           "bash -lc 'vllm serve org/m -tp 2'",
           "docker run --rm -it --gpus all -v $PWD:/w --ipc=host vllm/vllm-openai:v1 --model org/m -tp 2",
           "sudo docker run -d --name llama-server -p 80:80 vllm/vllm-openai org/m -tp 2",
           "podman run --entrypoint /bin/sh vllm/vllm-openai:v1 -c \"vllm serve org/m -tp 2\"",
           "docker run example/other:1 vllm serve org/m -tp 2",
       }) {
    const ReadLaunch read = read_launch(line);
    EXPECT_EQ(read.launch, (Launch{.model = "org/m", .tensor = 2})) << line;
    EXPECT_THAT(read.ignored, IsEmpty()) << line;
    EXPECT_THAT(read.notes, IsEmpty()) << line;
  }
}

TEST(ReadLaunch, FindsTheOtherEngines) {
  for (const std::string line :
       {"python3 -m sglang.launch_server --model org/m --tp 2", "sglang serve org/m --tp-size 2",
        "docker run --shm-size 32g lmsysorg/sglang:v1 python3 -m sglang.launch_server --model-path org/m "
        "--tp 2"}) {
    EXPECT_EQ(launch_of(line), (Launch{.engine = sglang, .model = "org/m", .tensor = 2})) << line;
  }
  for (const std::string line : {
           "./build/bin/llama-cli -m m.gguf -ngl 9",
           "llama-completion --model m.gguf --n_gpu_layers 9 < prompt",
           "cmake --build . --target llama-server -j && llama-server -m m.gguf -ngl 9",
           "docker exec llama-server llama-cli -m m.gguf -ngl 9",
           "docker run example/llama.cpp:server-cuda -m m.gguf -ngl 9",
           "docker run example/llama.cpp:full --server -m m.gguf -ngl 9",
           "docker run -e LLAMA_ARG_MODEL=m.gguf --env=LLAMA_ARG_N_GPU_LAYERS=9 example/llama.cpp:server",
           "LLAMA_ARG_N_GPU_LAYERS=3 llama-server -m m.gguf -ngl 9",
       }) {
    EXPECT_EQ(launch_of(line), (Launch{.engine = llama, .model = "m.gguf", .gpu_layers = 9})) << line;
  }
  EXPECT_EQ(launch_of(".\\llama-server.exe ^\r\n -m C:\\models\\m.gguf").model, "C:\\models\\m.gguf");
}

TEST(ReadLaunch, TellsTheModelFromTheValuesOfFlags) {
  for (const std::string flags : {"--trust-remote-code", "--enable-something-new", "--port 80", "--headless",
                                  "--brand-new-switch", "--download-dir a/b", "--served-model-name a b"}) {
    EXPECT_EQ(launch_of("vllm serve " + flags + " org/m").model, "org/m") << flags;
    EXPECT_THAT(ignored_in("vllm serve " + flags + " org/m"), ElementsAre(flags));
  }
  EXPECT_EQ(launch_of("vllm serve --tokenizer org/t --port 80").model, "");
  EXPECT_EQ(launch_of("vllm serve org/m --revision v2").model, "org/m@v2");
  EXPECT_EQ(launch_of("vllm serve ./m --revision v2").model, "./m");
}

TEST(ReadLaunch, ListsWhatItIgnoresWithoutSecrets) {
  const ReadLaunch read = read_launch(
      "HF_TOKEN=hush vllm serve m --port $PORT --api-key hush hush --hf_token=hush --admin-api-key -hush "
      "--seed -1 "
      R"(--chat-template "a b" --loader '{"secret_key":"hush"}' --proxy http://me:hush@box)");
  EXPECT_THAT(read.ignored,
              ElementsAre("--port $PORT", "--api-key *** ***", "--hf_token=***", "--admin-api-key ***",
                          "--seed -1", "--chat-template \"a b\"", "--loader ***", "--proxy ***"));
  EXPECT_THAT(read.notes, IsEmpty());
  EXPECT_THAT(ignored_in("llama-server -hft hush --alias '\x1b[2J'"),
              ElementsAre("-hft ***", "--alias '?[2J'"));
  EXPECT_THAT(REFUSAL(read_launch("vllm serve m --api-key 'hush")),
              AllOf(HasSubstr("never closed"), Not(HasSubstr("hush"))));
}

TEST(ReadLaunch, RefusesWhatItCannotKnow) {
  for (const auto& [line, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "starts no engine"},
           {"vllm bench serve --model m", "starts no engine"},
           {"vllm serve a & vllm serve b", "more than one engine"},
           {"vllm serve $MODEL", "the model is given by a variable"},
           {"vllm serve <model> -tp 2", "the model is given by a variable"},
           {"vllm serve m -tp \"$(nproc --all)\"", "-tp is given by a variable"},
           {"vllm serve m --max-model-len=${N:-8}", "--max-model-len is given by a variable"},
           {"CUDA_VISIBLE_DEVICES=$G llama-server", "CUDA_VISIBLE_DEVICES is given by a variable"},
           {"vllm serve --config a.yaml", "write its settings as flags"},
           {"sglang serve --config a.yaml", "write its settings as flags"},
           {"vllm serve m -tp --port 80", "-tp has no value"},
           {"vllm serve m -tp 0", "-tp: 0 is too small"},
           {"vllm serve m -tp 1K -dp 2K", "the number of devices"},
           {"vllm serve m --max-model-len 1.5K", "not a whole number"},
           {"vllm serve m --max-model-len nan", "not a whole number"},
           {"vllm serve m --gpu-memory-utilization 90", "from 0 to 1"},
           {"vllm serve m --speculative-config {method:mtp}", "not a JSON object"},
           {"VLLM_PP_LAYER_PARTITION=4,4,4 vllm serve m -pp 2", "3 stages, but the pipeline has 2"},
           {"sglang serve m --tp 8 --dp 3 --enable-dp-attention", "--dp: 3 does not divide"},
           {"llama-server -ctk q3_k", "cache type"},
           {"llama-server -fa maybe", "neither on nor off"},
       }) {
    EXPECT_THAT(REFUSAL(read_launch(line)), HasSubstr(message)) << line;
  }
  EXPECT_EQ(launch_of("vllm serve '$m'").model, "$m");
}

TEST(ReadLaunch, NotesWhatChangesTheAnswerAndIsNotModelled) {
  for (const auto& [line, note] : std::vector<std::pair<std::string, std::string>>{
           {"vllm serve m --enable-lora", "LoRA"},
           {"vllm serve m --enforce-eager", "CUDA graphs"},
           {"vllm serve m -dcp 2", "splits each sequence"},
           {"vllm serve m --kv-cache-memory-bytes 8G", "fixes the size"},
           {"vllm serve m --max-model-len auto", "shorten the context"},
           {"vllm serve m -q bitsandbytes", "as they load"},
           {"vllm serve m --kv-cache-dtype nvfp4", "not a known format"},
           {"vllm serve m --port 80 $MORE", "$MORE is not expanded"},
           {"sglang serve m --chunked-prefill-size -1", "in one step"},
           {"sglang serve m --max-total-tokens 9000", "caps the size"},
           {"llama-server", "moves to the CPU what does not fit"},
           {"llama-server -ngl 99 --no-op-offload", "in prefill too"},
           {"llama-server -ngl 99 -sm row -ts 1,1", "by rows"},
           {"llama-server -ngl 99 -sm layer", "names none"},
           {"llama-server -ngl 99 -ts 3,1", "unevenly"},
           {"llama-server -ngl 99 -ctk q8_0", "counted as f16"},
           {"llama-server -ngl 99 -np 4 -c 0", "model's own context"},
           {"llama-server -ngl 99 -np 4 -c 8192 -kvu", "may take all 8,192 tokens"},
       }) {
    EXPECT_THAT(notes_on(line), ElementsAre(HasSubstr(note))) << line;
  }
  EXPECT_THAT(notes_on("vllm serve m -dcp 1 --no-enforce-eager -q awq"), IsEmpty());
}

TEST(ReadLaunch, ReadsVllm) {
  EXPECT_EQ(
      launch_of(
          "VLLM_PP_LAYER_PARTITION=30,31 vllm serve m -tp 2 -dp 4 -pp 2 --enable-expert-parallel --nnodes 2 "
          "--max-model-len 32k --max-num-batched-tokens 8K --max-num-seqs 16 --block-size 64 "
          "--gpu-memory-utilization .85 --kv-cache-dtype fp8_e5m2 --cpu-offload-gb 1.5"),
      (Launch{.model = "m",
              .kv = "fp8",
              .tensor = 8,
              .pipeline = 2,
              .expert = 8,
              .attention_data = 4,
              .stage_layers = {30, 31},
              .hosts = 2,
              .max_context = 32'000,
              .max_sequences = 64,
              .chunk_tokens = 8192,
              .page_tokens = 64,
              .memory_fraction = 0.85,
              .offloaded_weights = {1'610'612'736}}));
  EXPECT_EQ(launch_of("vllm serve -tp 2 -dp 4 --max-num-seqs 16"),
            (Launch{.tensor = 2, .data = 4, .max_sequences = 16}));
  EXPECT_EQ(launch_of("vllm serve -tp 2 -ep"), (Launch{.tensor = 2, .expert = 2}));
  EXPECT_EQ(launch_of("vllm serve -tp 8 -ep --no-enable-expert-parallel -tp 2"), (Launch{.tensor = 2}));
  EXPECT_EQ(launch_of("vllm serve --max-model-len 25.6k").max_context, 25'600);
}

TEST(ReadLaunch, SetsWeightsOnlyWhereTheFlagChangesThem) {
  EXPECT_EQ(launch_of("vllm serve m --dtype half").weights, "fp16");
  EXPECT_EQ(launch_of("vllm serve m --dtype float32").weights, "fp32");
  EXPECT_EQ(launch_of("vllm serve m --dtype auto").weights, std::nullopt);
  EXPECT_EQ(launch_of("vllm serve m --dtype half -q fp8").weights, "fp8");
  EXPECT_EQ(launch_of("vllm serve m --dtype half -q awq").weights, std::nullopt);
}

TEST(ReadLaunch, ReadsSglang) {
  EXPECT_EQ(launch_of("sglang serve --tp 8 --dp 4 --enable-dp-attention --ep 2 --chunked-prefill-size 8192 "
                      "--max-running-requests 66 --mem-fraction 0.8 --context-length 4096 --page-size 64"),
            (Launch{.engine = sglang,
                    .tensor = 8,
                    .expert = 2,
                    .attention_data = 4,
                    .max_context = 4096,
                    .max_sequences = 64,
                    .chunk_tokens = 2048,
                    .page_tokens = 64,
                    .memory_fraction = 0.8}));
  EXPECT_EQ(launch_of("sglang serve --tp 2 --dp 4 --chunked-prefill-size 8192 --max-running-requests 66"),
            (Launch{.engine = sglang, .tensor = 2, .data = 4, .max_sequences = 66, .chunk_tokens = 8192}));
  EXPECT_EQ(launch_of("sglang serve --tp 8 --moe-a2a-backend deepep").expert, 8);
}

TEST(ReadLaunch, ReadsLlamaCpp) {
  EXPECT_EQ(
      launch_of(
          "llama-server -hf org/m-GGUF:Q8_0 -c 32768 -np 4 -ub 256 -ngl 20 -ncmoe 5 -nkvo --swa-full -fa off "
          "-ctk q4_0 -ctv q8_0"),
      (Launch{.engine = llama,
              .model = "org/m-GGUF:Q8_0",
              .model_is_on_hub = true,
              .kv = "q8_0",
              .max_context = 8192,
              .max_sequences = 4,
              .chunk_tokens = 256,
              .full_windows = true,
              .naive_attention = true,
              .gpu_layers = 20,
              .cpu_moe = 5,
              .kv_on_host = true}));
  EXPECT_EQ(launch_of("llama-server -c 8192"),
            (Launch{.engine = llama, .max_context = 8192, .max_sequences = 1}));
  for (const std::string flags :
       {"-ngl all", "-ngl auto", "-ngl -1", "-ngl 999", "-c 0 -np -1", "-fa -b 4096"}) {
    EXPECT_EQ(launch_of("llama-server " + flags), Launch{.engine = llama}) << flags;
  }
  EXPECT_EQ(launch_of("llama-server -ub 4096").chunk_tokens, 2048);
  EXPECT_EQ(launch_of("llama-server -b 128").chunk_tokens, 128);
  EXPECT_EQ(launch_of("llama-server -hf org/m:Q8_0 -hff a.gguf").model, "org/m/a.gguf");
}

TEST(ReadLaunch, CountsLlamaCppsDevices) {
  EXPECT_EQ(launch_of("CUDA_VISIBLE_DEVICES=0,1,2 llama-server").pipeline, 3);
  EXPECT_EQ(launch_of("$env:CUDA_VISIBLE_DEVICES=\"0,1\"; llama-server").pipeline, 2);
  EXPECT_EQ(launch_of("export CUDA_VISIBLE_DEVICES=0,1,2\nllama-server -dev CUDA0,CUDA2").pipeline, 2);
  EXPECT_EQ(launch_of("CUDA_VISIBLE_DEVICES=0,1,2 llama-server -ts 1/0/1").pipeline, 2);
  EXPECT_EQ(launch_of("CUDA_VISIBLE_DEVICES=0,1 llama-server -sm none").pipeline, 1);
  EXPECT_EQ(launch_of("CUDA_VISIBLE_DEVICES=0,1 docker run example/llama.cpp:server").pipeline, 1);
  EXPECT_EQ(launch_of("docker run --gpus '\"device=2,3\"' example/llama.cpp:server").pipeline, 2);
  EXPECT_EQ(launch_of("llama-server -ngl 99 -dev none").gpu_layers, 0);
  EXPECT_EQ(launch_of("CUDA_VISIBLE_DEVICES= llama-server").gpu_layers, 0);
}

TEST(ReadLaunch, KnowsThePatternsThatSendAllExpertsToTheCpu) {
  for (const std::string rule : {"exps=CPU", "'.ffn_.*_exps.=CPU'", R"('blk\.\d+\.ffn_.*_exps\.weight=CPU')",
                                 ".ffn_(up|down|gate)_exps.=CPU", "'([0-9]+).ffn_.*_exps.=CPU'"}) {
    const ReadLaunch read = read_launch("llama-server -ot " + rule + " -ngl 9");
    EXPECT_EQ(read.launch, (Launch{.engine = llama, .gpu_layers = 9, .cpu_moe = limits::layers})) << rule;
    EXPECT_THAT(read.notes, IsEmpty()) << rule;
  }
  for (const std::string rule :
       {"exps=CUDA1", "'.ffn_(up|down)_exps.=CPU'", R"('blk\.[0-9]\.ffn_.*_exps=CPU')",
        R"('blk\.1.*exps=CPU')", "ffn_up_exps=CPU", "'ffn_.*=CPU'"}) {
    const ReadLaunch read = read_launch("llama-server -ngl 9 -ot " + rule);
    EXPECT_EQ(read.launch.cpu_moe, 0) << rule;
    EXPECT_THAT(read.ignored, ElementsAre("-ot " + rule));
    EXPECT_THAT(read.notes, ElementsAre(HasSubstr("not modelled"))) << rule;
  }
}

TEST(ReadLaunch, ReadsSpeculation) {
  for (const auto& [line, draft] : std::vector<std::pair<std::string, std::string>>{
           {R"(vllm serve m --speculative-config '{"method": "deepseek_mtp", "num_speculative_tokens": 3}')",
            "head"},
           {"vllm serve m --speculative-config.method=ngram --speculative_config.num-speculative-tokens 3",
            "ngram"},
           {R"(vllm serve m -sc "{\"model\": \"org/small\"}" -sc.num_speculative_tokens 3)", "org/small"},
           {"vllm serve m --speculative-model [ngram] --num-speculative-tokens 3", "ngram"},
           {"sglang serve m --speculative-algo EAGLE --speculative-num-steps 3", "head"},
           {"sglang serve m --speculative-algorithm NGRAM --speculative-num-draft-tokens 4", "ngram"},
           {"llama-server -md small.gguf --draft-max 3", "small.gguf"},
           {"llama-server --spec-type draft-mtp --spec-draft-n-max 3", "head"},
       }) {
    EXPECT_EQ(launch_of(line).draft, draft) << line;
    EXPECT_EQ(launch_of(line).draft_tokens, 3) << line;
  }
  for (const std::string line : {
           R"(vllm serve m -sc '{"method": "eagle3", "model": "org/d", "num_speculative_tokens": 3}')",
           "vllm serve m -sc.model org/EAGLE-d",
           "sglang serve m --speculative-algorithm EAGLE --speculative-draft-model-path org/d",
           "llama-server --spec-type draft-eagle3 -md d.gguf --spec-draft-n-max 3",
       }) {
    EXPECT_EQ(launch_of(line).draft, std::nullopt) << line;
    EXPECT_EQ(launch_of(line).draft_tokens, std::nullopt) << line;
    EXPECT_THAT(notes_on(line), Contains(HasSubstr("without speculation"))) << line;
  }
}

TEST(ReadLaunch, AnswersOrRefusesDamagedLines) {
  const auto lines = make_names(
      R"(A=1 docker run -e B=2 --rm vllm/vllm-openai m -tp=2 -sc '{"method":"mtp"}' --api-key k > log 2>&1)",
      R"(sh -c "sglang serve m --tp 4 --dp 2 --enable-dp-attention --chunked-prefill-size 8")",
      "llama-server -hf a/b:c -c 512 -np 2 -ts 1,1 -ot 'ffn_(up|down|gate)_exps=CPU' -fa --spec-type "
      "ngram-mod");
  Random random(2);
  int answered = 0;
  constexpr int trials = 1500;
  for (int i = 0; i < trials; ++i) {
    std::string line(random.pick(lines));
    for (Count left = random.between(1, 3); left > 0; --left) {
      const Count place = random.between(0, std::ssize(line));
      const Count length = random.between(0, 4);
      line.replace(place, length, random_text(random, awkward_letters, 2));
    }
    answered += REFUSAL(read_launch(line)) == "accepted" ? 1 : 0;  // any other exception fails the test
  }
  EXPECT_GT(answered, trials / 10);
  EXPECT_LT(answered, trials * 9 / 10);
}

TEST(WriteLaunch, SpellsOneDeploymentForEachServer) {
  Launch launch{.model = "org/m",
                .kv = "fp8",
                .tensor = 8,
                .expert = 8,
                .attention_data = 8,
                .max_context = 9000,
                .max_sequences = 60,
                .chunk_tokens = 1024,
                .memory_fraction = 0.9};
  EXPECT_EQ(line_for(launch),
            "vllm serve org/m --kv-cache-dtype fp8 --data-parallel-size 8 --enable-expert-parallel "
            "--max-model-len 9000 "
            "--max-num-seqs 8 --max-num-batched-tokens 1024 --gpu-memory-utilization 0.9");
  launch.engine = sglang;
  EXPECT_EQ(
      line_for(launch),
      "python -m sglang.launch_server --model-path org/m --kv-cache-dtype fp8_e4m3 --tp-size 8 --dp-size 8 "
      "--enable-dp-attention --ep-size 8 --context-length 9000 --max-running-requests 64 "
      "--chunked-prefill-size 8192 --mem-fraction-static 0.9");
  launch.engine = EngineKind::tensorrt_llm;
  EXPECT_EQ(
      line_for(launch),
      "trtllm-serve org/m --kv_cache_dtype fp8 --tp_size 8 --ep_size 8 --enable_attention_dp --max_seq_len "
      "9000 "
      "--max_batch_size 8 --max_num_tokens 1024 --enable_chunked_prefill --free_gpu_memory_fraction 0.9");
  EXPECT_THAT(notes_for(launch), IsEmpty());
  EXPECT_EQ(line_for({.engine = EngineKind::transformers, .model = "m"}), "");
  EXPECT_EQ(line_for({.engine = EngineKind::torch_compile, .model = "m"}), "");
}

TEST(WriteLaunch, SpellsLlamaCpp) {
  EXPECT_EQ(line_for({.engine = llama,
                      .model = "m.gguf",
                      .kv = "q8_0",
                      .pipeline = 2,
                      .stage_layers = {20, 12},
                      .max_context = 1000,
                      .max_sequences = 3,
                      .chunk_tokens = 4096}),
            "llama-server -m m.gguf -ngl 999 -ts 20,13 -c 3072 -np 3 -b 4096 -ub 4096 -ctk q8_0 -ctv q8_0");
  EXPECT_EQ(
      line_for(
          {.engine = llama, .model = "org/m@refs/pr/2/q/a.gguf", .model_is_on_hub = true, .gpu_layers = 0}),
      "llama-server -hf org/m -hff q/a.gguf -ngl 0");
  EXPECT_EQ(line_for({.engine = llama, .model = "org/m@v2:Q8_0", .model_is_on_hub = true}),
            "llama-server -hf org/m:Q8_0 -ngl 999");
}

TEST(WriteLaunch, QuotesAnyPathForTheRealShell) {
  const std::string line = line_for({.model = "-it's \"a\" $dir", .draft = "d'\"", .draft_tokens = 2});
  std::string expected = R"(vllm|serve|./-it's "a" $dir|--speculative-config|)"
                         R"({"method":"draft_model","model":"d'\"","num_speculative_tokens":2}|)";
  std::ranges::replace(expected, '|', '\0');
  EXPECT_EQ(words_by_sh(line), expected);
}

TEST(WriteLaunch, NotesWhatNoFlagCanSay) {
  constexpr auto tensorrt = EngineKind::tensorrt_llm;
  for (const auto& [launch, note] : std::vector<std::pair<Launch, std::string>>{
           {{}, "Replace MODEL"},
           {{.model = "m", .weights = "int4"}, "name a checkpoint"},
           {{.model = "m", .kv = "q4_0"}, "no flag for a cache in q4_0"},
           {{.model = "m", .tensor = 8, .expert = 2}, "all 8 ranks"},
           {{.model = "m", .tensor = 2, .data = 3, .expert = 2}, "run 3 of them"},
           {{.model = "m", .tensor = 16, .hosts = 2}, "--node-rank and --master-addr"},
           {{.model = "m", .max_sequences = 64, .chunk_tokens = 32}, "will not start"},
           {{.engine = sglang, .model = "m", .tensor = 8, .data = 2, .hosts = 2}, "run 2 of them"},
           {{.engine = sglang, .model = "m", .cpu_moe = 2}, "experts on the CPU"},
           {{.engine = tensorrt, .model = "m", .page_tokens = 64}, "tokens_per_block to 64 in a YAML"},
           {{.engine = tensorrt, .model = "m", .tensor = 8, .attention_data = 2}, "cannot form 2 groups"},
           {{.engine = llama, .model = "m", .data = 2}, "run 2 of them"},
           {{.engine = llama, .model = "m", .weights = "q4_k_m"}, "name a GGUF file"},
           {{.engine = llama, .model = "m", .kv = "fp8"}, "no flag for a cache in fp8"},
       }) {
    EXPECT_THAT(notes_for(launch), ElementsAre(HasSubstr(note))) << line_for(launch);
  }
}

template <class Value>
std::optional<Value> perhaps(Random& random, const Value& value) {
  return random.coin() ? std::optional(value) : std::nullopt;
}

void draw_server_settings(Random& random, Launch& launch) {
  launch.weights = perhaps(random, std::string(random.pick(make_names("fp32", "fp16", "bf16", "fp8"))));
  launch.kv = perhaps(random, std::string(random.pick(make_names("bf16", "fp8"))));
  launch.tensor = Count{1} << random.between(0, 4);
  const auto divisor = [&] { return std::min(launch.tensor, Count{1} << random.between(0, 4)); };
  if (random.coin()) {
    launch.data = random.between(1, 4);
  } else {
    launch.expert = launch.engine == sglang ? divisor() : launch.tensor;
    launch.attention_data = divisor();
    launch.hosts = random.between(1, 2);
  }
  if (random.coin()) launch.stage_layers.assign(launch.pipeline, random.scale(6));
  launch.max_context = perhaps(random, random.scale(20));
  launch.max_sequences = perhaps(random, random.scale(8) * launch.attention_data);
  launch.page_tokens = perhaps(random, random.scale(8));
  launch.memory_fraction = perhaps(random, static_cast<double>(random.between(1, 997)) / 997);
  if (random.coin())
    launch.offloaded_weights = {launch.engine == sglang ? random.scale(6) << 30U : random.scale(38)};
}

void draw_llama_settings(Random& random, Launch& launch) {
  launch.kv =
      perhaps(random, std::string(random.pick(make_names("fp32", "fp16", "bf16", "q8_0", "q5_1", "iq4_nl"))));
  if (random.coin()) std::swap(launch.tensor, launch.pipeline);
  launch.max_sequences = perhaps(random, random.scale(6));
  if (launch.max_sequences) launch.max_context = perhaps(random, random.scale(9) * 256);
  launch.naive_attention = random.coin();
  launch.gpu_layers = perhaps(random, random.between(0, 130));
  launch.cpu_moe = random.coin() ? random.between(0, 3) : limits::layers;
  launch.kv_on_host = random.coin();
}

/// Any launch that its engine's flags can say exactly.
Launch random_launch(Random& random) {
  Launch launch{.engine = random.pick(std::array{EngineKind::vllm, sglang, llama})};
  launch.model_is_on_hub = random.coin();
  launch.model = "/" + random_text(random, awkward_letters, 10);
  if (launch.model_is_on_hub) {
    launch.model = launch.engine == llama ? random.pick(make_names("o/m:Q8_0", "o/m/q/a.gguf"))
                                          : random.pick(make_names("o/m@v2", "o/m@refs/pr/3"));
  }
  launch.pipeline = random.between(1, 3);
  launch.chunk_tokens = perhaps(random, random.scale(14));
  launch.full_windows = random.coin();
  launch.draft =
      perhaps(random, std::string(random.pick(make_names("head", "ngram", "o/d", "/it's a \"d\".gguf"))));
  if (launch.draft) launch.draft_tokens = perhaps(random, random.between(1, 16));
  (launch.engine == llama ? draw_llama_settings : draw_server_settings)(random, launch);
  return launch;
}

TEST(WriteLaunch, IsReadBackUnchanged) {
  Random random(3);
  for (int i = 0; i < 600; ++i) {
    const Launch launch = random_launch(random);
    const ReadLaunch read = read_launch(line_for(launch));
    ASSERT_EQ(read.launch, launch) << line_for(launch);
    ASSERT_THAT(read.ignored, IsEmpty()) << line_for(launch);
  }
}

}  // namespace
}  // namespace tierline::test::launches
