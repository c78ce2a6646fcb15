// Prints what a typed header's launches give, for run.sh to compare.
#include <cgc/cpu.hpp>
#include <cgc/jit.hpp>
#include <cstdio>

#include "moving.cg.hpp"

struct Point {
    int x, y;
};

using Moving = cgc::graphs::moving;
using Particles = decltype(Moving::Arguments::particles);
static_assert(!std::is_convertible_v<int*, Particles> && !std::is_convertible_v<const Point*, Particles>);

int main() {
    const cgc::Device device = cgc::Device::find_gpu() ? cgc::Device::gpu() : cgc::cpu_device();
    const cgc::Memory particles(device, 4 * sizeof(Point)), spare(device, 3 * sizeof(int)),
        echo(device, 3 * sizeof(int));
    const auto print = [&] {
        Point points[4];
        int echoed[3];
        particles.download(points, sizeof points);
        echo.download(echoed, sizeof echoed);
        std::printf("%d %d %d %d; ", points[0].x, points[3].x, echoed[0], echoed[2]);
    };
    Moving::Arguments arguments{.n = 4,
                                .particles = particles.data<Point>(),
                                .echo = {spare.data<int>(), echo.data<int>()},
                                .wind = Point{1, 0},
                                .launch_ = 5};
    Moving embedded(device);
    embedded.launch(arguments);
    print();
    arguments.n = 1;
    arguments.launch_.reset();
    embedded.launch(arguments);
    print();

    cgc::JitOptions options{.values = {{"k", 3}},
                            .graph = "advance",
                            .include_directories = {"more, odd: headers"},
                            .definitions = {"GAIN=0"}};
    Moving(cgc::jit("typed.cg", options), device).launch(arguments);
    print();
    try {
        options.graph = "other";
        const Moving wrong(cgc::jit("typed.cg", options), device);
    } catch (const cgc::Error& error) {
        std::puts(error.what());
    }
}
