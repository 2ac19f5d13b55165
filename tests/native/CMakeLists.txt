add_library(test_cases OBJECT main.cpp metric_tests.cpp scan_tests.cpp search_tests.cpp)
target_link_libraries(test_cases PUBLIC core)

add_executable(native_tests)
target_link_libraries(native_tests PRIVATE test_cases)

# AVX-512's vector length, tiles and VNNI in portable instructions, so that any processor can test them.
# This `portable` table is linked in place of the core's own.
add_executable(native_tests_wide ${PROJECT_SOURCE_DIR}/cpp/simd/kernels.cpp)
target_compile_definitions(native_tests_wide PRIVATE NEARCLASS_SIMD=portable NEARCLASS_LANES=16)
target_compile_options(native_tests_wide PRIVATE -Wno-psabi
                       -include ${CMAKE_CURRENT_SOURCE_DIR}/emulated_vnni.hpp)
target_link_libraries(native_tests_wide PRIVATE test_cases)
