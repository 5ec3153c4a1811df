# Compiles the files of viewer/ into the library, as the table that export/page/assets.h declares.
file(GLOB assets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/viewer/src/*)
set(table "")
foreach(asset ${assets})
	get_filename_component(asset_name ${asset} NAME)
	file(READ ${asset} hex HEX)
	string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
	string(APPEND table "\t{ \"${asset_name}\", (const char *)(const unsigned char[]){ ${bytes} 0 } },\n")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
file(CONFIGURE OUTPUT ${generated}/export/assets.c
	CONTENT "#include \"export/page/assets.h\"\nconst struct usp_asset usp_assets[] = {\n${table}\t{ 0 }\n};\n")
list(APPEND sources ${generated}/export/assets.c)
