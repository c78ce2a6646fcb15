// Chooses how a statement is written, which never changes what it means.
#pragma once

#include "tests/random/dice.hpp"
#include "tests/random/program.hpp"

namespace cgc::test::random {

class Speller : Dice {
public:
    Speller(uint64_t seed, const Program& program) : Dice(seed), program_(program) {}

    void spell(Statement& statement);

private:
    /// Of an operand.
    struct Use {
        bool is_compared = false;
        bool is_in_loop = false;
    };

    void spell(Expr& expr, std::vector<Use>& uses);
    void spell_operand(Kernel& kernel, int id, Use use);
    int any_spelling() { return below(1 << 20); }

    const Program& program_;

    // The program's habits, in percent.
    int unusual_accesses_ = pick({5, 30, 60, 90});
    int unusual_expressions_ = pick({0, 10, 30});
    int hidden_pointers_ = pick({0, 0, 0, 0, 6, 25});
    int unusual_kernels_ = pick({0, 30, 80});
    Access favourite_ = chance(50) ? Access::reference : any_from(Access::helper, Access::ldg);
    int late_grids_ = pick({0, 0, 0, 10, 50});

    bool may_read_real_grid_ = false;  ///< Of the kernel in hand.
};

}  // namespace cgc::test::random
