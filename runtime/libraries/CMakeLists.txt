# cuBLAS, cuFFT, cuSPARSE and NCCL are loaded when they are first used, so neither building nor linking needs them.
add_library(cgc_libraries STATIC)
cgc_add_folders(cgc_libraries .)
target_link_libraries(cgc_libraries PUBLIC cgc_runtime PRIVATE $<BUILD_INTERFACE:cgc_cuda_headers> ${CMAKE_DL_LIBS})
target_compile_options(cgc_libraries PRIVATE $<$<NOT:$<CONFIG:Debug,MinSizeRel>>:-O2>)
# The runtime's reference is weak, and alone would take nothing from the archive.
target_link_options(cgc_libraries INTERFACE LINKER:--undefined=cgc_open_libraries)
set_source_files_properties(shared_library.cpp PROPERTIES COMPILE_DEFINITIONS CGC_CUDA_ROOT="${CGC_CUDA_ROOT}")
add_library(cgc::libraries ALIAS cgc_libraries)

foreach(name blas blas_fp8 cub fft nccl sparse)
    configure_file(cgc/${name}.cg ${PROJECT_BINARY_DIR}/lib/cgc/imports/cgc/${name}.cg COPYONLY)
endforeach()

set(CGC_CUB_ARCHITECTURES 80 90 75-virtual CACHE STRING "The GPUs that CUB's kernels are built for; empty for none")
find_program(CGC_NVCC nvcc HINTS ${CGC_CUDA_ROOT}/bin NO_DEFAULT_PATH)
find_library(CGC_CUDART libcudart_static.a HINTS ${CGC_CUDA_ROOT}/lib64 ${CGC_CUDA_ROOT}/lib NO_DEFAULT_PATH)
if(NOT CGC_NVCC OR NOT CGC_CUDART OR NOT CGC_CUB_ARCHITECTURES)
    message(STATUS "cgc: no nvcc, or no CGC_CUB_ARCHITECTURES, so cgc/cub.cg will run only on the CPU device")
    return()
endif()

set(codes ${CGC_CUB_ARCHITECTURES})
list(TRANSFORM codes REPLACE "^([0-9]+[af]?)(-real)?$" "--generate-code=arch=compute_\\1,code=sm_\\1")
list(TRANSFORM codes REPLACE "^([0-9]+[af]?)-virtual$" "--generate-code=arch=compute_\\1,code=compute_\\1")
add_custom_command(OUTPUT cub_kernels.o
                   COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CGC_NVCC} -std=c++17 -O2 ${codes} -Xcompiler=-fPIC
                           -Xfatbin=-compress-all -I${PROJECT_SOURCE_DIR} -c ${CMAKE_CURRENT_SOURCE_DIR}/cub_kernels.cu
                           -o cub_kernels.o
                   DEPENDS cub_kernels.cu cub_kernels.hpp COMMENT "Building CUB's kernels" VERBATIM)
# Shared, to keep its CUDA runtime and its CUB apart from the application's.
add_library(cgc_cub SHARED cub_kernels.o)
set_target_properties(cgc_cub PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(cgc_cub PRIVATE ${CGC_CUDART} Threads::Threads ${CMAKE_DL_LIBS} rt)
target_link_options(cgc_cub PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cub_kernels.map)
target_link_libraries(cgc_libraries PRIVATE cgc_cub)
set_source_files_properties(cub.cpp PROPERTIES COMPILE_DEFINITIONS CGC_HAS_CUB)
