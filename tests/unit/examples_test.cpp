// Each example against plain C++ that shares no code with it.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <queue>
#include <random>

#include "tests/support/catch.hpp"
#include "tests/support/graphs.hpp"

using cgc::test::instantiate;
using Floats = std::vector<float>;
using Doubles = std::vector<double>;

namespace {

Floats random_floats(size_t count, float low, float high) {
    std::mt19937 generator(count);
    std::uniform_real_distribution<float> distribution(low, high);
    Floats values(count);
    for (float& value : values) value = distribution(generator);
    return values;
}

void check_close(const Floats& found, const Doubles& expected, double margin) {
    REQUIRE(found.size() == expected.size());
    const auto close = [&](float a, double b) { return std::abs(a - b) <= margin; };
    const size_t index = std::ranges::mismatch(found, expected, close).in1 - found.begin();
    CAPTURE(index);
    if (index != found.size()) CHECK(found[index] == Approx(expected[index]).epsilon(0).margin(margin));
}

struct Picture {
    int h;
    int w;
    Doubles pixels = Doubles(h * w);

    double at(int y, int x) const { return pixels[std::clamp(y, 0, h - 1) * w + std::clamp(x, 0, w - 1)]; }

    Picture filtered(const std::array<double, 9>& weights) const {
        Picture result{h, w};
        for (int i = 0; i < h * w; ++i) {
            for (int k = 0; k < 9; ++k) result.pixels[i] += weights[k] * at(i / w + k / 3 - 1, i % w + k % 3 - 1);
        }
        return result;
    }
};

std::vector<uint8_t> find_edges(const Picture& image, double threshold) {
    Picture smooth = image.filtered({1, 2, 1, 2, 4, 2, 1, 2, 1});
    for (double& value : smooth.pixels) value = std::round(value / 16);
    const Picture gx = smooth.filtered({-1, 0, 1, -2, 0, 2, -1, 0, 1});
    const Picture gy = smooth.filtered({-1, -2, -1, 0, 0, 0, 1, 2, 1});
    Picture squared = gx;
    std::ranges::transform(gx.pixels, gy.pixels, squared.pixels.begin(),
                           [](double a, double b) { return a * a + b * b; });
    std::vector<uint8_t> mask(image.pixels.size());
    for (int i = 0; i < image.h * image.w; ++i) {
        constexpr double eighth_turn = std::numbers::pi / 4;
        const double direction = std::round(std::atan2(gy.pixels[i], gx.pixels[i]) / eighth_turn) * eighth_turn;
        const auto dx = static_cast<int>(std::lround(std::cos(direction)));
        const auto dy = static_cast<int>(std::lround(std::sin(direction)));
        const int y = i / image.w;
        const int x = i % image.w;
        const double here = squared.pixels[i];
        if (here > threshold * threshold && here > squared.at(y + dy, x + dx) && here >= squared.at(y - dy, x - dx))
            mask[i] = 255;
    }
    return mask;
}

struct Transformer {
    static constexpr int width = 48, hidden = 68, heads = 3, layers = 2, vocabulary = 37, context = 5;
    Floats embedding = random_floats(vocabulary * width, -1, 1);
    Floats gains = random_floats((2 * layers + 1) * width, 0.5F, 1.5F);
    Floats attention = random_floats(layers * 4 * width * width, -0.3F, 0.3F);
    Floats feed_forward = random_floats(layers * 3 * hidden * width, -0.3F, 0.3F);
    std::vector<Doubles> keys[layers];
    std::vector<Doubles> values[layers];

    static Doubles times(const Floats& matrices, int which, int rows, const Doubles& x) {
        Doubles y(rows);
        for (int row = 0; row < rows; ++row) {
            y[row] = std::inner_product(x.begin(), x.end(), &matrices[(which * rows + row) * x.size()], 0.0);
        }
        return y;
    }

    static void add(Doubles& x, const Doubles& change) { std::ranges::transform(x, change, x.begin(), std::plus()); }

    Doubles normed(Doubles x, int which) const {
        const double size = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / width + 1e-5);
        for (int i = 0; i < width; ++i) x[i] *= gains[which * width + i] / size;
        return x;
    }

    static Doubles rotated(Doubles x, size_t position) {
        for (int i = 0; i < width; i += 2) {
            const double angle = static_cast<double>(position) / std::pow(1e4, std::fmod(1.0 * i * heads / width, 1));
            const double radius = std::hypot(x[i], x[i + 1]);
            const double phase = std::atan2(x[i + 1], x[i]) + angle;
            x[i] = radius * std::cos(phase);
            x[i + 1] = radius * std::sin(phase);
        }
        return x;
    }

    Doubles attended(const Doubles& query, int layer) const {
        constexpr int size = width / heads;
        Doubles mixed(width);
        for (int i = 0; i < width; ++i) {
            const int head = i - i % size;
            double total = 0;
            for (size_t t = 0; t < keys[layer].size(); ++t) {
                const double dot = std::inner_product(&query[head], &query[head] + size, &keys[layer][t][head], 0.0);
                total += std::exp(dot / std::sqrt(size));
                mixed[i] += std::exp(dot / std::sqrt(size)) * values[layer][t][i];
            }
            mixed[i] /= total;
        }
        return mixed;
    }

    Doubles decode(int token) {
        Doubles x(embedding.begin() + token * width, embedding.begin() + (token + 1) * width);
        for (int l = 0; l < layers; ++l) {
            const size_t position = keys[l].size();
            const Doubles input = normed(x, 2 * l);
            keys[l].push_back(rotated(times(attention, 4 * l + 1, width, input), position));
            values[l].push_back(times(attention, 4 * l + 2, width, input));
            add(x, times(attention, 4 * l + 3, width,
                         attended(rotated(times(attention, 4 * l, width, input), position), l)));
            const Doubles gate = times(feed_forward, 3 * l, hidden, normed(x, 2 * l + 1));
            Doubles up = times(feed_forward, 3 * l + 1, hidden, normed(x, 2 * l + 1));
            for (int i = 0; i < hidden; ++i) up[i] *= gate[i] / (1 + std::exp(-gate[i]));
            add(x, times(feed_forward, 3 * l + 2, width, up));
        }
        return times(embedding, 0, vocabulary, normed(x, 2 * layers));
    }
};

}  // namespace

TEST_CASE("example: edge detection", "[examples]") {
    constexpr int h = 75, w = 101;
    auto scene = instantiate("examples/edges/scene.cg", 2, {{"h", h}, {"w", w}});
    scene.graph().launch();
    const auto image = scene.values<uint8_t>("image");
    for (int level = 0; level <= 2; ++level) {
        CAPTURE(level);
        auto edges = instantiate("examples/edges/edges.cg", level, {{"h", h}, {"w", w}});
        edges.upload("image", image);
        for (const float threshold : {60.0F, 2.5F}) {
            const auto expected = find_edges({h, w, {image.begin(), image.end()}}, threshold);
            CHECK(std::ranges::count(expected, 255) > 400);
            edges.graph().set("threshold", threshold);
            edges.graph().launch();
            CHECK(edges.values<uint8_t>("mask") == expected);
        }
        edges.check_margins();
    }
}

TEST_CASE("example: tone mapping", "[examples]") {
    const int level = GENERATE(0, 1, 2);
    CAPTURE(level);
    Floats light = random_floats(10007, 0.01F, 2);
    light.front() = -1;
    light.back() = 500;
    auto tone_map = instantiate("examples/tone_map/tone_map.cg", level, {{"n", light.size()}});
    tone_map.upload("light", light);
    tone_map.graph().launch();
    Doubles expected(light.size());
    std::ranges::transform(light, expected.begin(), [](double value) {
        const double exposed = 4 * std::max(value - 0.002, 0.0);
        return std::clamp(1.2 * std::sqrt(exposed / (1 + exposed)) - 0.1, 0.0, 1.0);
    });
    check_close(tone_map.values<float>("display"), expected, 1e-6);
    CHECK(tone_map.graph().nodes().size() == (level == 2 ? 1 : 6));
    tone_map.check_margins();
}

TEST_CASE("example: conjugate gradient", "[examples]") {
    constexpr int side = 19, n = side * side;
    auto poisson = instantiate("examples/conjugate_gradient/poisson.cg", 2, {{"side", side}});
    poisson.graph().launch();
    const Floats answer = random_floats(n, -1, 1);
    Floats b(n);
    for (int i = 0; i < n; ++i) {
        b[i] = 4 * answer[i] - (i % side > 0 ? answer[i - 1] : 0) - (i % side < side - 1 ? answer[i + 1] : 0) -
               (i >= side ? answer[i - side] : 0) - (i < n - side ? answer[i + side] : 0);
    }
    for (int level = 0; level <= 2; ++level) {
        CAPTURE(level);
        auto solve = instantiate("examples/conjugate_gradient/solve.cg", level, {{"n", n}, {"nnz", 5 * n}});
        for (const char* name : {"row", "col", "val"}) solve.upload(name, poisson.download(name).bytes);
        solve.upload("b", b);
        solve.graph().launch();
        check_close(solve.values<float>("x"), {answer.begin(), answer.end()}, 1e-3);
        CHECK(solve.values<int>("steps")[0] > side);
        CHECK(solve.values<int>("steps")[0] < 4 * side);
        solve.graph().set("max_steps", 3);
        solve.graph().launch();
        CHECK(solve.values<int>("steps")[0] == 3);
    }
}

TEST_CASE("example: heat diffusion", "[examples]") {
    constexpr int h = 21, w = 45;
    const int level = GENERATE(0, 1, 2);
    const Floats start = random_floats(h * w, 0, 1);
    auto heat = instantiate("examples/heat/heat.cg", level, {{"h", h}, {"w", w}});
    heat.upload("start", start);
    for (const int steps : {7, 0, 12, 1}) {
        CAPTURE(level, steps);
        Picture field{h, w, {start.begin(), start.end()}};
        for (int step = 0; step < steps; ++step) {
            const Picture next = field.filtered({0, 0.2, 0, 0.2, 0.2, 0.2, 0, 0.2, 0});
            for (int y = 1; y < h - 1; ++y) std::copy_n(&next.pixels[y * w + 1], w - 2, &field.pixels[y * w + 1]);
        }
        heat.graph().set("steps", steps);
        heat.graph().launch();
        check_close(heat.values<float>("end"), field.pixels, 1e-5);
    }
    heat.graph().set("rate", 0.3F);
    CHECK_THROWS_WITH(heat.graph().launch(), ContainsSubstring("stable"));
}

TEST_CASE("example: breadth-first search", "[examples]") {
    constexpr int side = 23, n = side * side;
    auto roads = instantiate("examples/bfs/roads.cg", 2, {{"side", side}});
    roads.graph().launch();
    const auto row = roads.values<int>("row");
    auto col = roads.values<int>("col");
    std::ranges::replace(col, n - 1, n - 2);  // so that one vertex can't be reached
    for (int level = 0; level <= 2; ++level) {
        auto bfs = instantiate("examples/bfs/bfs.cg", level, {{"n", n}, {"edges", col.size()}});
        bfs.upload("row", row);
        bfs.upload("col", col);
        for (const int source : {0, n / 2}) {
            CAPTURE(level, source);
            std::vector<int> expected(n, -1);
            expected[source] = 0;
            for (std::queue<int> queue({source}); !queue.empty(); queue.pop()) {
                for (int k = row[queue.front()]; k < row[queue.front() + 1]; ++k) {
                    if (expected[col[k]] >= 0) continue;
                    expected[col[k]] = expected[queue.front()] + 1;
                    queue.push(col[k]);
                }
            }
            CHECK(std::ranges::max(expected) >= side - 2);
            bfs.graph().set("source", source);
            bfs.graph().launch();
            CHECK(bfs.values<int>("distance") == expected);
        }
    }
}

TEST_CASE("example: bitonic sort", "[examples]") {
    const int level = GENERATE(0, 1, 2);
    CAPTURE(level);
    std::vector<uint32_t> keys(4096);
    std::ranges::generate(keys, std::mt19937(keys.size()));
    auto sort = instantiate("examples/bitonic_sort/sort.cg", level, {{"n", keys.size()}});
    sort.upload("keys", keys);
    sort.graph().launch();
    std::ranges::sort(keys);
    CHECK(sort.values<uint32_t>("keys") == keys);
}

TEST_CASE("example: streaming filter", "[examples]") {
    const int level = GENERATE(0, 1, 2);
    const Floats taps = random_floats(32, -1, 1);
    const Floats stream = random_floats(5000, -1, 1);
    auto filter = instantiate("examples/streaming_filter/filter.cg", level, {});
    filter.upload("taps", taps);
    int start = 0;
    for (const int n : {300, 5, 0, 4096, 31}) {
        CAPTURE(level, n);
        Doubles expected(n);
        for (int i = 0; i < n; ++i) {
            for (int k = 0; k < 32 && k <= start + i; ++k) expected[i] += taps[k] * stream[start + i - k];
        }
        filter.graph().set("n", n);
        filter.upload("input", &stream[start], n * sizeof(float));
        filter.graph().launch();
        check_close(filter.values<float>("output"), expected, 1e-5);
        start += n;
        CHECK(filter.values<int64_t>("samples_seen")[0] == start);
    }
}

TEST_CASE("example: transformer decode", "[examples]") {
    const int level = GENERATE(0, 1, 2);
    using T = Transformer;
    T model;
    auto decode = instantiate("examples/transformer/decode.cg", level,
                              {{"width", T::width},
                               {"hidden", T::hidden},
                               {"heads", T::heads},
                               {"layers", T::layers},
                               {"vocabulary", T::vocabulary},
                               {"context", T::context}});
    decode.upload("embedding", model.embedding);
    decode.upload("gains", model.gains);
    decode.upload("attention", model.attention);
    decode.upload("feed_forward", model.feed_forward);
    int position = 0;
    for (const int token : {3, 36, 0, 17, 3}) {
        CAPTURE(level, position);
        decode.graph().set("token", token);
        decode.graph().set("position", position++);
        decode.graph().launch();
        check_close(decode.values<float>("logits"), model.decode(token), 1e-3);
    }
}
