// What `make demo` has the compiler work on: regular expressions keep it busy for a few seconds.
#include <regex>
#include <string>

std::string swap_names(const std::string &text)
{
	return std::regex_replace(text, std::regex(R"((\w+) (\w+))"), "$2 $1");
}
