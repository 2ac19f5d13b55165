cmake_minimum_required(VERSION 3.20...4.0)
project(nearclass LANGUAGES CXX)

# A second OpenMP runtime beside torch's crashes on macOS and Windows, so they use plain threads.
include(CMakeDependentOption)
cmake_dependent_option(NEARCLASS_OPENMP "Use OpenMP where the compiler has it" ON
                       "NOT APPLE;NOT WIN32" OFF)
option(NEARCLASS_WERROR "Treat warnings as errors" OFF)
option(NEARCLASS_NATIVE_TESTS "Build the C++ tests instead of the Python extension" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "The kernels use GCC's and Clang's vector types. "
                      "Install Visual Studio's \"C++ Clang tools\" and pass -T ClangCL.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(MSVC)
  set(gnu_flag "/clang:")  # how clang-cl takes GCC's flags
endif()
add_compile_options(${gnu_flag}-Wall ${gnu_flag}-Wextra ${gnu_flag}-Wshadow
                    $<$<BOOL:${NEARCLASS_WERROR}>:${gnu_flag}-Werror>)
include_directories(cpp)

# Both come from build-system.requires, whose folder scikit-build-core puts on this path.
find_path(EIGEN_INCLUDE_DIR Eigen/Core REQUIRED NO_CMAKE_FIND_ROOT_PATH
          PATH_SUFFIXES cmeel.prefix/include/eigen3 eigen3)
find_path(NANOFLANN_INCLUDE_DIR nanoflann.hpp REQUIRED NO_CMAKE_FIND_ROOT_PATH)

add_library(core STATIC
  cpp/common/threads.cpp
  cpp/common/workers.cpp
  cpp/metric/match.cpp
  cpp/metric/psd.cpp
  cpp/metric/residuals.cpp
  cpp/metric/triplets.cpp
  cpp/search/axes.cpp
  cpp/search/blocks.cpp
  cpp/search/coded_scan.cpp
  cpp/search/direct_scan.cpp
  cpp/search/encoded.cpp
  cpp/search/frame.cpp
  cpp/search/index.cpp
  cpp/search/kd_tree.cpp
  cpp/search/measure.cpp
  cpp/search/pruned_scan.cpp
  cpp/search/self_scan.cpp
  cpp/search/refine.cpp
  cpp/search/shortlist.cpp
  cpp/search/filter.cpp
  cpp/search/sketch.cpp
  cpp/simd/dispatch.cpp)
target_include_directories(core SYSTEM PUBLIC ${EIGEN_INCLUDE_DIR} ${NANOFLANN_INCLUDE_DIR})
target_compile_options(core PRIVATE ${gnu_flag}-fno-math-errno)
target_compile_definitions(core PUBLIC EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY)

find_package(Threads REQUIRED)
target_link_libraries(core PUBLIC Threads::Threads)
if(NEARCLASS_OPENMP)
  find_package(OpenMP)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(core PUBLIC OpenMP::OpenMP_CXX)
  endif()
endif()

# Compiles the one kernel source for an instruction set; the remaining arguments are its flags.
function(add_kernels name lanes)
  add_library(kernels_${name} OBJECT cpp/simd/kernels.cpp)
  target_compile_definitions(kernels_${name} PRIVATE NEARCLASS_SIMD=${name} NEARCLASS_LANES=${lanes})
  target_compile_options(kernels_${name} PRIVATE ${gnu_flag}-ffp-contract=fast
                         ${gnu_flag}-fno-math-errno ${ARGN})
  target_sources(core PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" TARGETS_X86_64)
check_cxx_symbol_exists(__aarch64__ "" TARGETS_ARM64)
add_kernels(portable 4)
if(TARGETS_X86_64)
  add_kernels(avx2 8 -mavx2 -mf16c -mfma)
  add_kernels(avx512 16 -mavx512bw -mfma)
  add_kernels(avx512vnni 16 -mavx512bw -mavx512vnni -mfma)
elseif(TARGETS_ARM64 AND CMAKE_SYSTEM_NAME STREQUAL "Linux")  # Apple's baseline has these
  add_kernels(neondot 4 -march=armv8.2-a+dotprod)
  target_compile_definitions(core PRIVATE NEARCLASS_NEON_DOT)
endif()

if(NEARCLASS_NATIVE_TESTS)
  add_subdirectory(tests/native)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS
    cpp/bindings/metric.cpp cpp/bindings/module.cpp cpp/bindings/search.cpp)
  target_link_libraries(_core PRIVATE core)
  install(TARGETS _core DESTINATION nearclass)
endif()
