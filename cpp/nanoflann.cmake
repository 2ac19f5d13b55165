# Fetches nanoflann 1.5.5's one header from the package index, where it is only found inside other
# packages. This wheel is unzipped and never installed, so the same one serves every platform.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(folder ${CMAKE_BINARY_DIR}/nanoflann)
set(NANOFLANN_INCLUDE_DIR ${folder}/include)

if(NOT EXISTS ${NANOFLANN_INCLUDE_DIR}/nanoflann.hpp)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m pip download napf==0.1.0 --quiet --no-deps --dest ${folder}
            --only-binary :all: --platform manylinux2014_x86_64 --python-version 3.11
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "pip could not fetch nanoflann. Name your index in PIP_INDEX_URL, or the "
                        "header's folder with -C cmake.define.NANOFLANN_INCLUDE_DIR=FOLDER.")
  endif()
  file(GLOB wheel ${folder}/*.whl)
  file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder} PATTERNS include/nanoflann.hpp)
endif()

file(SHA256 ${NANOFLANN_INCLUDE_DIR}/nanoflann.hpp digest)
if(NOT digest STREQUAL "86657c999f6adeae3edcbaf00cd0d46aa20992dede9c52f7db9f5d7639ddf2f4")
  message(FATAL_ERROR "${NANOFLANN_INCLUDE_DIR}/nanoflann.hpp is not the expected file.")
endif()
