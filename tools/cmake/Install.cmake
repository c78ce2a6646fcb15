# The install tree. Nothing in it names its own place, so it can be moved.
include(CMakePackageConfigHelpers)

set(installed cgc cgc_format cgc_runtime cgc_cpu cgc_profiler cgc_jit cgc_compiler cgc_libraries)
if(TARGET cgc_cub)
    list(APPEND installed cgc_cub)
    set(cub_flags [[-lcgc_cub -Wl,-rpath,${libdir}]])
endif()
foreach(target IN LISTS installed)
    string(REGEX REPLACE "^cgc_" "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH "$ORIGIN/../lib")
endforeach()
# Always lib/, never lib64/: the compiler looks for Clang's headers beside itself.
install(TARGETS ${installed} EXPORT cgc RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(DIRECTORY runtime/include/cgc DESTINATION include)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/cgc/clang ${PROJECT_BINARY_DIR}/lib/cgc/imports DESTINATION lib/cgc)
install(FILES ${CGC_BOOST_CONTEXT} DESTINATION lib/cgc)
install(FILES LICENSE DESTINATION share/doc/cgc)

install(EXPORT cgc NAMESPACE cgc:: FILE cgcTargets.cmake DESTINATION lib/cmake/cgc)
write_basic_package_version_file(cgcConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES tools/cmake/cgcConfig.cmake tools/cmake/AddGraph.cmake ${PROJECT_BINARY_DIR}/cgcConfigVersion.cmake
        DESTINATION lib/cmake/cgc)

function(cgc_install_pkg_config name description requires libraries)
    configure_file(tools/cmake/cgc.pc.in pkgconfig/${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/pkgconfig/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
cgc_install_pkg_config(cgc "Runs compiled CUDA graphs" "" "-lcgc_runtime -lcgc_format -lstdc++ -lm -ldl")
cgc_install_pkg_config(cgc-jit "Compiles CUDA graphs while a program runs" cgc [[-lcgc_jit -Wl,-rpath,${libdir}]])
cgc_install_pkg_config(cgc-profiler "Measures the nodes of CUDA graphs" cgc -lcgc_profiler)
cgc_install_pkg_config(cgc-libraries "cuBLAS, cuSPARSE, cuFFT, CUB and NCCL in CUDA graphs" cgc
                       "-Wl,--undefined=cgc_open_libraries -lcgc_libraries ${cub_flags}")
cgc_install_pkg_config(cgc-cpu "Runs CUDA graphs on the CPU" cgc
                       [[-lcgc_cpu -lcgc_compiler ${libdir}/cgc/libboost_context.a -Wl,-rpath,${libdir}]])

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR TXZ)
    set(CPACK_STRIP_FILES ON)
    set(CPACK_PACKAGE_FILE_NAME cgc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
    include(CPack)
endif()
