cmake_minimum_required(VERSION 3.19)
project(unspool VERSION 0.1.0 DESCRIPTION "A profiler and tracer for Linux and Android" LANGUAGES C ASM)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(UNSPOOL_RT_ONLY "Build libunspool-rt alone, which needs nothing but libc" OFF)
option(UNSPOOL_STATIC_RECORDER "Build a static command with few dependencies, for a phone or a board" OFF)
option(UNSPOOL_TESTS "Build the tests (needs cmocka)" OFF)
option(UNSPOOL_WERROR "Treat warnings as errors" OFF)
set(UNSPOOL_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

if(top_level AND NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat-security -ffunction-sections -fdata-sections
	-fasynchronous-unwind-tables)
add_link_options(-Wl,--gc-sections -Wl,--as-needed -Wl,--build-id)
if(UNSPOOL_WERROR)
	add_compile_options(-Werror)
endif()
if(UNSPOOL_SANITIZE)
	add_compile_options(-fsanitize=${UNSPOOL_SANITIZE} -fno-sanitize-recover=all)
	add_link_options(-fsanitize=${UNSPOOL_SANITIZE})
endif()
include_directories(src ${PROJECT_BINARY_DIR}/generated)

include(GNUInstallDirs)
find_package(Threads REQUIRED)
include(cmake/Library.cmake)
include(cmake/Command.cmake)

usp_add_library(unspool-rt LAYERS base unwind tracer LINK Threads::Threads)

if(UNSPOOL_STATIC_RECORDER)
	include(cmake/StaticRecorder.cmake)
	return()
elseif(NOT UNSPOOL_RT_ONLY)
	include(cmake/Dependencies.cmake)
	usp_add_library(unspool
		LAYERS elf symbols event perfdata ctf trace record profile export
		LINK unspool-rt-static ${usp_dependencies} m)
	target_link_libraries(unspool-shared INTERFACE unspool-rt-shared)
	usp_collect_sources(command cli)
	usp_add_command(${command})
	target_link_libraries(unspool PRIVATE unspool-static)
endif()

include(cmake/Install.cmake)

if(UNSPOOL_TESTS)
	enable_testing()
	add_subdirectory(tests)
endif()
