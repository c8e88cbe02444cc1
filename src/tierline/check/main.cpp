#include <iostream>
#include <vector>

#include "tierline/check/gpu_check.hpp"

int main(int argc, char** argv) {
  return tierline::run_gpu_check(std::vector<std::string>(argv + 1, argv + argc), std::cout, std::cerr);
}
