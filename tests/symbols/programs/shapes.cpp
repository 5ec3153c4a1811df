// Templates, lambdas and virtual calls, for deep chains of inlined calls.
#include <algorithm>
#include <vector>

namespace shapes
{
struct Shape {
	virtual ~Shape() = default;
	virtual int area() const = 0;
};

struct Square : Shape {
	int side = 2;
	int area() const override;
};

int Square::area() const
{
	return side * side;
}

std::vector<Shape *> by_area(std::vector<Shape *> all)
{
	all.push_back(new Square);
	std::sort(all.begin(), all.end(), [](const Shape *a, const Shape *b) { return a->area() < b->area(); });
	return all;
}
} // namespace shapes
