# usp_add_command(SOURCE...) makes the unspool command.
# src/cli/cmd_NAME.c defines `const struct cli_command cli_NAME`, and the generated commands.inc lists them all.
function(usp_add_command)
	set(commands "")
	foreach(source ${ARGN})
		if(source MATCHES "/cli/cmd_([a-z_]+)\\.c$")
			string(APPEND commands "COMMAND(cli_${CMAKE_MATCH_1})\n")
		endif()
	endforeach()
	file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/cli/commands.inc CONTENT "${commands}")
	add_executable(unspool ${ARGN})
endfunction()
