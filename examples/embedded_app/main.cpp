// The graph is compiled with the application, which needs no nvcc to build and only the driver to run.
#include <cmath>
#include <cstdio>
#include <vector>

#include "peaks.cg.hpp"

int main() try {
    cgc::graphs::peaks peaks;

    // Sixteen waves, each taller than the last.
    std::vector<float> samples(peaks.program().parameter("n").size);
    for (size_t i = 0; i < samples.size(); ++i) {
        const float position = static_cast<float>(i) / samples.size();
        samples[i] = position * std::sin(16 * 6.2831853f * position);
    }

    // Pointers from cudaMalloc do as well.
    cgc::Memory signal(peaks.device(), samples.size() * sizeof(float)), count(peaks.device(), sizeof(int));
    signal.upload(samples.data(), signal.bytes());

    for (const float height : {0.25f, 0.75f}) {
        peaks.launch({.signal = signal.data<float>(), .count = count.data<int>(), .height = height});
        int found = 0;
        count.download(&found, sizeof found);
        std::printf("%d peaks above %g\n", found, height);
    }
} catch (const cgc::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
