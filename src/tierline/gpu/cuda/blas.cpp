#include "tierline/gpu/blas.hpp"

#include <cublasLt.h>

#include "tierline/gpu/cuda/launch.hpp"
#include "tierline/gpu/runtime.hpp"
#include "tierline/io/shared_library.hpp"
#include "tierline/measure/tasks.hpp"

namespace tierline::gpu {
namespace {

struct BlasLibrary {
  std::string file = "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR);
  SharedLibrary library{
      {file, "/usr/local/cuda/lib64/" + file},
      {file + " could not be loaded", "install cuBLAS, or add its folder to LD_LIBRARY_PATH"}};
  TIERLINE_IMPORT(status_text, cublasLtGetStatusString);
  TIERLINE_IMPORT(create, cublasLtCreate);
  TIERLINE_IMPORT(destroy, cublasLtDestroy);
  TIERLINE_IMPORT(create_operation, cublasLtMatmulDescCreate);
  TIERLINE_IMPORT(set_operation, cublasLtMatmulDescSetAttribute);
  TIERLINE_IMPORT(destroy_operation, cublasLtMatmulDescDestroy);
  TIERLINE_IMPORT(create_layout, cublasLtMatrixLayoutCreate);
  TIERLINE_IMPORT(destroy_layout, cublasLtMatrixLayoutDestroy);
  TIERLINE_IMPORT(create_preference, cublasLtMatmulPreferenceCreate);
  TIERLINE_IMPORT(set_preference, cublasLtMatmulPreferenceSetAttribute);
  TIERLINE_IMPORT(destroy_preference, cublasLtMatmulPreferenceDestroy);
  TIERLINE_IMPORT(suggest, cublasLtMatmulAlgoGetHeuristic);
  TIERLINE_IMPORT(multiply, cublasLtMatmul);
};

const BlasLibrary& blas() try {
  static const BlasLibrary loaded;
  return loaded;
} catch (const InputError& absence) {
  throw Skipped(absence.what());
}

void require_blas(cublasStatus_t status) {
  refuse_if(status != CUBLAS_STATUS_SUCCESS, std::string("cuBLASLt failed: ") + blas().status_text(status),
            "check that its version suits the driver");
}

template <class Object, class... Parameters>
std::shared_ptr<Object> create_owned(cublasStatus_t (*create)(Object**, Parameters...),
                                     cublasStatus_t (*destroy)(Object*),
                                     std::type_identity_t<Parameters>... arguments) {
  Object* object = nullptr;
  require_blas(create(&object, arguments...));
  return {object, destroy};
}

struct Types {
  cudaDataType operand;
  cudaDataType result;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  cudaDataType scale = CUDA_R_32F;
  std::uint32_t one = 0x3F800000;  ///< as the bits of a scale
};

Types types_for(Precision precision) {
  switch (precision) {
    case Precision::tf32: return {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32};
    case Precision::fp16: return {CUDA_R_16F, CUDA_R_16F};
    case Precision::bf16: return {CUDA_R_16BF, CUDA_R_16BF};
    case Precision::fp16_acc16: return {CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F, CUDA_R_16F, 0x3C00};
    case Precision::fp8: return {CUDA_R_8F_E4M3, CUDA_R_16BF};
    case Precision::int8: return {CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I, CUDA_R_32I, 1};
#if CUDART_VERSION >= 12080
    case Precision::fp4: return {CUDA_R_4F_E2M1, CUDA_R_16BF};
#endif
    default: throw Skipped("this version of cuBLASLt does not have it");
  }
}

/// cuBLASLt stores by columns, so a product of rows is its transpose of A times B: the one form that every
/// tensor-core type has.
class Multiplication {
 public:
  explicit Multiplication(const Product& product)
      : m_product(product), m_types(types_for(product.precision)) {
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    if (product.precision == Precision::fp8) set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
#if CUDART_VERSION >= 12080
    if (product.precision != Precision::fp4) return;
    // Each 16 elements have a scale. With all of them one, their layout does not matter.
    constexpr std::uint8_t fp8_one = 0x38;
    const Buffer& scales = m_scales.emplace(Bytes{product.side * product.side / 16});
    set_bytes(scales.as(), fp8_one, scales.size());
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3);
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales.as<const void>());
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scales.as<const void>());
#endif
  }

  [[nodiscard]] std::vector<cublasLtMatmulHeuristicResult_t> suggestions(int most) const {
    const auto preference = create_owned(blas().create_preference, blas().destroy_preference);
    const auto room = static_cast<std::uint64_t>(m_workspace.size().value);
    require_blas(blas().set_preference(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room,
                                       sizeof(room)));
    std::vector<cublasLtMatmulHeuristicResult_t> results(most);
    int found = 0;
    const cublasStatus_t status =
        blas().suggest(m_handle.get(), m_operation.get(), m_operand.get(), m_operand.get(), m_result.get(),
                       m_result.get(), preference.get(), most, results.data(), &found);
    // Not every chip of its generation has fp4 kernels. For any other type, a refusal is a fault of ours.
    const bool has_none =
        status == CUBLAS_STATUS_NOT_SUPPORTED || (status == CUBLAS_STATUS_SUCCESS && found == 0);
    if (has_none && m_product.precision == Precision::fp4)
      throw Skipped("cuBLASLt has no kernel for it on this GPU");
    require_blas(status);
    results.resize(found);
    std::erase_if(results, [](const auto& result) { return result.state != CUBLAS_STATUS_SUCCESS; });
    if (results.empty()) require_blas(CUBLAS_STATUS_NOT_SUPPORTED);
    return results;
  }

  void queue(const cublasLtMatmulAlgo_t& algorithm) const {
    const std::uint32_t zero = 0;
    require_blas(blas().multiply(m_handle.get(), m_operation.get(), &m_types.one, m_product.a,
                                 m_operand.get(), m_product.b, m_operand.get(), &zero, m_product.out,
                                 m_result.get(), m_product.out, m_result.get(), &algorithm, m_workspace.as(),
                                 static_cast<std::size_t>(m_workspace.size().value), cudaStreamPerThread));
  }

 private:
  template <class Setting>
  void set(cublasLtMatmulDescAttributes_t attribute, Setting setting) {
    require_blas(blas().set_operation(m_operation.get(), attribute, static_cast<const void*>(&setting),
                                      sizeof(setting)));
  }

  [[nodiscard]] std::shared_ptr<cublasLtMatrixLayoutOpaque_t> square(cudaDataType type) const {
    return create_owned(blas().create_layout, blas().destroy_layout, type, m_product.side, m_product.side,
                        m_product.side);
  }

  Product m_product;
  Types m_types;
  std::shared_ptr<cublasLtContext> m_handle = create_owned(blas().create, blas().destroy);
  std::shared_ptr<cublasLtMatmulDescOpaque_t> m_operation =
      create_owned(blas().create_operation, blas().destroy_operation, m_types.compute, m_types.scale);
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> m_operand = square(m_types.operand);
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> m_result = square(m_types.result);
  Buffer m_workspace{Bytes{Count{32} << 20U}};  ///< what NVIDIA advises from Hopper on
  std::optional<Buffer> m_scales;
};

}  // namespace

std::vector<std::function<void()>> blas_algorithms(const Product& product, int most) {
  const auto multiplication = std::make_shared<const Multiplication>(product);
  std::vector<std::function<void()>> algorithms;
  for (const cublasLtMatmulHeuristicResult_t& suggestion : multiplication->suggestions(most))
    algorithms.emplace_back([multiplication, suggestion] { multiplication->queue(suggestion.algo); });
  return algorithms;
}

}  // namespace tierline::gpu
