#include <iostream>

#include <tierline/tierline.hpp>

int main() {
  const tierline::Reply reply =
      tierline::ask({"explain", "llama-3.1-8b", "--device", "h100-sxm", "--format", "json"});
  std::cout << reply.output << reply.messages;
  return reply.exit_code;
}
