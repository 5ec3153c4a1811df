# The unspool command. src/cli/cmd_NAME.c defines `const struct cli_command cli_NAME`; commands.inc lists them all.
file(GLOB cli_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/*.c)
set(commands "")
foreach(source ${cli_sources})
	if(source MATCHES "/cmd_([a-z_]+)\\.c$")
		string(APPEND commands "COMMAND(cli_${CMAKE_MATCH_1})\n")
	endif()
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/cli/commands.inc CONTENT "${commands}")

add_executable(unspool ${cli_sources})
target_link_libraries(unspool PRIVATE unspool-static)
