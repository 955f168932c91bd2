"""Every tuned number of the search, with its reason. A "share" is a probability unless it says."""

import numpy as np

# The data

# A formula has too few constants to need more distinct rows than this.
MAX_ROWS = 10_000
# Squared errors below this share of the variance are rounding.
EXACT = 1e-22
# The relative error of a target that has been through a few operations.
ROUNDING = 2e-15
# An error within this factor of rounding is worth polishing to the last digit.
NEARLY_EXACT = 1e6
# Data counts as noisy while the best formula leaves more than this share of a constant's error.
NOISY = 2e-3
# Not quite certain labels keep the weights finite when the classes can be separated.
DOUBT = 1e-4

# The budget, in evaluations of a term on `WORK_ROWS` rows. The costs follow measured times.

DEFAULT_WORK, WORK_ROWS = 3_000_000, 128
# The fixed cost of each kind of call.
RUN_WORK, SCREEN_WORK, TUNE_WORK, REGRESS_WORK = 30, 60, 100, 80
FORMULA_RUN_WORK, FORMULA_TUNE_WORK, ALGEBRA_WORK, CLIMB_WORK = 40, 60, 400, 200
# What one unit buys: node-rows of a formula, and products in a regression.
NODE_ROWS, PRODUCTS = 2000, 10_000
# A regression's vector passes cost as much as this many more terms.
REGRESS_EXTRA_TERMS = 8
# An exact fit is given this much longer, in case there is a shorter way to write it.
WORK_AFTER_EXACT = 30_000
# A search of this much work on this many rows loads every kernel.
WARM_UP_WORK, WARM_UP_ROWS = 3000, 20
# The share of the time that is left for tidying.
TIDYING_TIME = 0.04
# What scoring the front takes for a row that the search has not seen, and how many go at once.
SECONDS_PER_ROW, BLOCK_ROWS = 3e-7, 1 << 15
# Islands pool their archives this often, so that none is long ignorant of a better formula.
ISLAND_ROUNDS = 8

# Sizes

# The symbols that join a term to the model: its weight, a product and a sum.
TERM_OVERHEAD = 3
# Longer terms and more of them cost time in every step, and are seldom chosen.
TERM_LENGTH, MAX_TERMS = 28, 20
# With a constant for every other row, any data could be fitted.
ROWS_PER_CONSTANT = 2
# A formula this small may do without its intercept or a weight, which is tried for each constant.
SMALL = 12
# How far over the limit a formula may be before tidying, which may yet make it fit.
UNTIDY_EXCESS = 12
# A symbol's price in units of log(cases) / cases, so that a term of one input costs as in the BIC.
PRICE = 0.5
# Smaller gains in deviance are no new point of the trade-off, for a formula and for a model.
FORMULA_GAIN, MODEL_GAIN = 1e-6, 1e-4

# Which climb comes next

# The share of long climbs, from the first row whose unexplained share of the error is exceeded.
GROWING_SHARES = ((10 * NOISY, 0.7), (NOISY, 0.3), (-np.inf, 0.03))
# Half of the long climbs fit the target itself, on which they are judged in the end.
GROWING_PLAIN_SHARE = 0.5
# Short climbs go to transforms by these weights, and the one that has done best gets a bonus.
PLAIN_WEIGHT, LOG_WEIGHT, OTHER_WEIGHT, BEST_BONUS = 3.0, 2.0, 1.0, 2
# The share of short climbs that go on from the best known model, if they start from any.
FROM_BEST_SHARE = 0.5
# An exact formula may be wild, so short climbs are curbed only past this error and this many.
HOPELESS_ERROR, HOPELESS_CLIMBS = 0.01, 20

# Long climbs, which fit noisy data, and short ones, which find exact formulas

# The share that start from nothing, and one more than the most terms dropped from a known model.
GROWING_FRESH, SHORT_FRESH = 0.05, 0.6
GROWING_DROPS, SHORT_DROPS = 3, 2
# The most steps. A short climb gets two more for each term that it may have.
GROWING_STEPS, SHORT_STEPS = 30, 10
# The share of edits that bring in constants scaled to the data. Exact laws seldom have them.
SCALED_IF_NOISY, SCALED_IF_GROWING, SCALED_IF_SHORT, SCALED = 0.35, 0.15, 0.03, 0.3
# Noise hides a small gain, so the sample grows as this factor times the noise, within bounds.
GROWING_ROWS, GROWING_ROW_BOUNDS = 5000, (128, 1024)
# Free terms use up rows, so a short climb with more than a few of them gets more.
SHORT_ROWS, FEW_FREE_TERMS = (64, 96), 5
# Prices vary, so that no one bias holds the search back: as a power of 2, and over a decade.
GROWING_PRICE_EXPONENTS, SHORT_PRICE = (-0.7, 0.5), 0.03
# A log loss has no scale of its own, so its unit of price is its baseline over this.
BASELINE_PER_PRICE = 10
# The candidates in each round of a beam search, and the range of the number of rounds.
GROWING_WIDTH, GROWING_ROUNDS, SHORT_ROUNDS = 200, (2, 4), (2, 5)
# Drawn from for a short climb's number of terms. In logarithms a product is one term already.
SHORT_TERMS, SHORT_LOG_TERMS = (1, 2, 3, 3, 4, 5), (1, 2, 2, 3)

# One step of a climb

# About a thousand candidates are screened on a sample of this many rows.
WIDTH, ROUNDS, SAMPLE_ROWS = 300, 3, 128
# The candidates that a round keeps, and how many are looked at to find that many distinct ones.
BEAM, BEAM_POOL = 24, 144
# Candidates whose log errors agree to these decimals are one function, spelled differently.
SAME_FIT_DECIMALS = 7
# Edits take the scale of a subexpression from this many rows.
SCALE_ROWS = 24
# The most that a few rows may count for in a term, if it must stay in range. At 1 anything goes.
MAX_LEVERAGE = 0.4
# The share of steps that add a term, and of those on an old term that seek it afresh.
NEW_TERM_SHARE, AFRESH_SHARE = 0.4, 0.15
# The candidates that are tuned on the sample, and those that are then judged on all rows.
TUNED, JUDGED = 6, 2
# Tuning gains most in its first iterations: on the sample, on all rows, and when it stops.
SAMPLE_ITERATIONS, POLISH_ITERATIONS, TERM_TOLERANCE = 4, 3, 1e-4
# A step has to gain this share of a symbol's price, or the climb would crawl.
LEAST_GAIN = 1e-3
# Passes of reweighted least squares, and the ratio of errors at which they have settled.
REWEIGHTINGS, SETTLED = 4, 0.99

# Edits

COMBINE, WRAP, REGROW, SCALE, DISTRIBUTE, NUDGE, ROUND, HOIST, SWAP, TO_INPUT = range(10)
# The share of each edit, by what it falls on. Growth comes first, as climbs start from inputs.
EDITS = np.array([
    # combine wrap regrow scale distribute nudge round hoist swap to input
    [0.42,    0.2, 0.05,  0.03, 0.03,      0,    0,    0.14, 0.1, 0.03],  # a sum
    [0.42,    0.2, 0.05,  0.03, 0,         0,    0,    0.17, 0.1, 0.03],  # another function
    [0.42,    0.2, 0.05,  0.03, 0,         0.2,  0.04, 0,    0,   0.06],  # a constant
    [0.42,    0.2, 0.05,  0.03, 0,         0,    0,    0,    0,   0.3],  # an input
])  # fmt: skip
# The share of edits at the root, and of candidates with two edits, which cross a valley.
ROOT_SHARE, TWICE_SHARE = 0.25, 0.35
# An edit that breaks a constraint is drawn again, this many times.
ATTEMPTS = 20
# Better parents are edited more often: a uniform rank is raised to this power.
RANK_BIAS = 1.5
# Under the logarithm of the target: the share of terms that keep a log around them, or gain one.
KEEP_LOG_SHARE, GAIN_LOG_SHARE = 0.93, 0.4
# The weights of mul, div, add and sub, as laws have them, and the share of any other function.
ARITHMETIC, OTHER_SHARE = np.array([0.36, 0.26, 0.19, 0.19]), 0.25
# Squares are the commonest unary function: in any place, and on each summand.
SQUARE_SHARE, SUM_OF_SQUARES_SHARE = 0.15, 0.7
# The constants that laws have, the commonest twice.
SIMPLE = np.array([1.0, 1.0, 2.0, 2.0, 0.5, 0.5, 3.0, np.pi, 2 * np.pi])
# The log-normal scatter of a scale that is taken from the data, and of a factor that is not.
SPREAD_SCATTER, FACTOR_SCATTER = 0.7, 0.5
# Pairs of rows that are tried for a distance that is not 0.
SPREAD_TRIES = 4
# An input that is fitted to the data is shifted this often, and else scaled.
SHIFT_SHARE = 0.6
# A new part is a piece of another term, or all of it, or else has a unary function or is just that.
PIECE_SHARE, WHOLE_SHARE, UNARY_SHARE, UNARY_OF_INPUT_SHARE = 0.2, 0.1, 0.45, 0.55
# In a combination the old part comes first this often, and its partner is an input this often.
FIRST_OPERAND_SHARE, INPUT_PARTNER_SHARE = 0.7, 0.65
# A partner is a constant this often, plus this many times the scaled share.
CONSTANT_PARTNER = (0.15, 0.5)
# It comes from the data this much more often than the scaled share, and else is 1 this often.
DATA_PARTNER_BONUS, ONE_SHARE = 0.1, 0.7
# An input that is added is brought to this share of the spread of what it joins.
PARTNER_SPREAD = 0.6
# A wrapped part becomes 1 ± f(u) this often, with a plus this often.
OFFSET_SHARE, PLUS_SHARE = 0.25, 0.4
# A wrapping is a power this often: a cube, or an exponent of this standard deviation.
POWER_SHARE, EXPONENT_SCATTER = 0.04, 2.0
# It is plain f(u) this often, less this many times the scaled share.
BARE_WRAP = (0.6, 0.7)
# Else its factor is negative this often, and it is centred this many times the scaled share.
NEGATIVE_SHARE, CENTRED_WRAP = 0.3, 1.5

# Transforms of the target

# A transform is tried if this share of the targets suit it: not 0, or of one sign.
SUITED_SHARE = 0.98
# The log of each input is on offer at no cost, up to this many.
MAX_FREE_TERMS = 16
# Small values are trusted as far as the noise allows, which is not known: two levels are tried.
LOG_NOISE_LEVELS = (0.05, 3.0)
# Squares and inverses overweight values near 0, up to these multiples of a typical size.
SQUARE_FLOOR, INVERSE_FLOOR = 0.3, 2
# Exponents are rounded to halves within each of these distances in turn.
EXPONENT_TOLERANCES = (0.1, 1e-2, 1e-5)

# Probes and poles

# Points between and beyond the rows, of which a quarter start at a column's extreme.
PROBES, PROBES_PER_EXTREME = 1024, 4
# Beyond: a range along the line between two rows, and the scatter about it.
BEYOND, BEYOND_SCATTER = (-0.3, 1.0), 0.2
# A column of one sign may come this much closer to 0, since many laws have a pole there.
TOWARDS_ZERO = 0.7
# A whole-number column may go one step further if less than one row in this many is at its end.
RARE = 20
# A term may leave its range on the data by this share of it.
RANGE_SLACK = 0.7
# Pairs of rows that are bisected for a divisor's zero, the halvings, and a place beside the zero.
BISECTED, HALVINGS, BESIDE = 8, 26, 0.37
# A pole takes a formula this many ranges past its values on the data.
POLE_REACH = 10

# Tidying

# Iterations of tuning for a new formula, for one with a constant removed, and when it stops.
FIT_ITERATIONS, SHRINK_ITERATIONS, TOLERANCE = 6, 3, 1e-6
# Iterations before tidying and for each trial, for a noisy fit and for an exact one.
TIDY_ITERATIONS, TRIAL_ITERATIONS = (4, 20), (2, 6)
# Passes of reweighting for a whole formula.
FORMULA_REWEIGHTINGS = 3
# A formula that leaves less than this share of the error is tidied at once: it may be exact.
TIDY_AT_ONCE = 1e-10
# The best formulas are tidied even when time has run out.
ALWAYS_TIDIED = 2
# A simple number is tried if it is within this share of the constant, and below this size.
NEAR, LARGEST_SIMPLE = 0.1, 1e6
# Below this share of the error a fit is precise, and a term needs twice the evidence.
PRECISE = 1e-3
# A loosely known constant is near some fraction by chance, so it must be within this share of it
# for each standard error that it moves, counting at least this chi-squared.
FRACTION_DISTANCE, LEAST_CHI_SQUARED = 0.005, 0.01
# Within this share of a simple number three standard errors are allowed, and else under one.
CLOSE, CLOSE_CHI_SQUARED, FAR_CHI_SQUARED = 0.01, 9.0, 0.5

# The choice

# Where the fit is all but perfect, this share of the error, up to this share of a constant's, is
# not worth a symbol.
NEGLIGIBLE = (0.1, 1e-4)
# A gain from a handful of rows counts if it is over this share of the error, and also either over
# this share of a constant's or this many times the error.
VAST = (0.3, 0.1, 20)
# Otherwise it needs these standard errors, or this factor times the root of its symbols' price.
STANDARD_ERRORS, CHANCE = 1.75, 0.35
