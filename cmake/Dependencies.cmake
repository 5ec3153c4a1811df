# What libunspool links: the targets in usp_dependencies.
find_package(PkgConfig REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)

pkg_check_modules(usp_pkg REQUIRED IMPORTED_TARGET
	libelf zlib libzstd libprotobuf-c libdw libzip liblzma libdeflate libtraceevent libtracefs json-c capstone)
pkg_check_modules(usp_loaded REQUIRED libdebuginfod) # Not linked: see src/symbols/debuginfod.c.
find_library(IBERTY iberty REQUIRED)
set(usp_dependencies PkgConfig::usp_pkg ${IBERTY} ${CMAKE_DL_LIBS})
