"""Every tuned number of the search, with its reason. A "share" is a probability unless it says."""

import numpy as np

# The data

# A formula has too few constants to need more distinct rows than this.
MAX_ROWS = 10_000
# Weights are kept to this many bits.
WEIGHT_BITS = 24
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
# That of measuring a description, of each term that is tuned, and of a pass of shrinkage.
DESCRIPTION_WORK, TUNED_WORK, RIDGE_WORK = 500, 12, 200
# The rows that one unit reweights.
RIDGE_ROWS = 8
# What one unit buys: node-rows of a formula, and products in a regression.
NODE_ROWS, PRODUCTS = 2000, 10_000
# A regression's vector passes cost as much as this many more terms.
REGRESS_EXTRA_TERMS = 8
# An exact fit is given this times its size squared, in case there is a shorter way to write it.
WORK_AFTER_EXACT = 250
# A search of this much work on this many rows loads every kernel.
WARM_UP_WORK, WARM_UP_ROWS = 3000, 20
# The share of the time that is left for tidying.
TIDYING_TIME = 0.04
# However large the table, the search gets this share of the time, and of what is left of it.
LEAST_TIME = 0.35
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
# A smaller gain in deviance is no new point of a trade-off, for a formula and for a model.
FORMULA_GAIN, MODEL_GAIN = 1e-6, 1e-4

# The criterion. A price in nats is minus the log of how often laws have such a thing.

# Any formula but a constant, any that is not linear, and each term that is not a plain input.
VARYING_NATS, NONLINEAR_NATS, TERM_NATS = 1.0, 0.5, 1.0
# A linear model has an intercept as a rule.
THROUGH_ORIGIN_NATS = 1.5
# An input costs this, plus the log of the number of inputs.
INPUT_NATS = 0.3
FUNCTION_NATS = {
    "mul": 2.0, "div": 2.0, "pdiv": 2.0, "add": 3.5, "sub": 3.5, "neg": 0.7, "square": 2.0,
    "sqrt": 2.7, "pow": 1.3, "exp": 2.0, "log": 2.5, "sin": 4.5, "cos": 4.5, "tanh": 4.0,
}  # fmt: skip
OTHER_NATS = 3.0
# Units call for a factor almost anywhere, and for a shift often. Their values cost extra.
SCALE_NATS, SHIFT_NATS = 0.4, 1.3
# A factor over something, inside a function, as in Arrhenius's law.
INVERSE_NATS = 1.2
# 1 ± u is common. A function that takes no units seldom does without a factor inside.
ONE_PLUS_NATS = 2.5
UNITLESS_NAMES, UNSCALED_NATS = ("exp", "log", "sin", "cos", "tanh"), 1.5
# Any other function pays this for each such function that it is inside.
ARITHMETIC_NAMES, NESTING_NATS = ("neg", "mul", "div", "pdiv", "square"), 2.0
# An exponent that varies costs this besides.
VARYING_EXPONENT_NATS = 4.5
# A form that the user gave.
START_NATS = 1.0
# The size of a measured constant, and the one width of the prior of shrunken weights.
SIZE_NATS, SHRINKAGE_NATS = 0.2, 1.0
# A constant whose effect is k times below the signal has a prior that is k**this times wider.
FAINTNESS = 0.5
# A weight of 1, another simple number, and π in it. These beat a measured value only if it is
# known to about 0.3% and 0.05%, and is within a standard error or two of them.
ONE_NATS, SIMPLE_NATS, PI_NATS = 6.5, 8.0, 0.5
# Where one term has no weight, the next is likely to have none.
FURTHER_ONE_NATS = 1.5
# Whole numbers cost more from here, and are no longer simple from there.
SMALL_WHOLE, LARGEST_SIMPLE = 10, 1e6
# An exponent that is whole, a half, or a third or a quarter; and this times the log of any past 3.
EXPONENT_NATS, STEEP_NATS = (2.0, 3.7, 5.7), 2.0
# A row that alone sets a constant costs this, times its leverage to this power.
LONE_NATS, LONE_POWER = 6.0, 6
# Setting rows apart as outliers, the most that may be, and the least error that the rest keep.
OUTLIERS_NATS, OUTLIER_SHARE, LEAST_INLIER_SHARE = 4.0, 0.1, 1e-5
# Relative noise costs this, and for each case this times its variance, up to this.
RELATIVE_NATS, WIDE_SCATTER, MOST_WIDE = 1.0, 8.0, 1.2
# A row with this share of the error pulls a fit off the others.
GROSS_SHARE = 0.15
# Least squares is asked to fit large values, so it may set apart only this many, plus this share.
SQUARED_OUTLIERS = (4, 0.01)
# A pole costs this. It and straying cost, for each case, this times the unexplained share, at most.
POLE_NATS, HAZARD_PER_UNEXPLAINED, MOST_HAZARD_PER_CASE = 12.0, 4.0, 0.35
# However good the fit, straying costs this times the log of how far.
STRAY_NATS = 1.5
# In screening, a constant costs this share of the best precision that the noise allows, with the
# unexplained share taken to be at least this.
TYPICAL_PRECISION, LEAST_UNEXPLAINED = 0.45, 1e-4

# Noise

# Passes that find the scale of Huber's loss.
HUBER_PASSES = 8
# Climbs may clip a robust loss at this many median residuals, past which a row has this weight.
CLIPPED_AT, CLIPPED_WEIGHT = 8.0, 1e-3
# Relative noise gets climbs of its own if these quantiles of the target differ by this factor.
UNEVEN_QUANTILES, UNEVEN = (0.05, 0.95), 4
# The noise model that is not the best so far gets this share of its usual climbs.
UNFAVOURED = 0.3
# An exact fit under one noise model must be within this factor of exact under the other.
ROUGHLY_EXACT = 1e10
# Rows whose residuals are compared with a neighbour's, and the fewest cases that they are worth.
NEIGHBOURS, LEAST_CASES = 400, 20
# The standard errors of likeness that may be chance, and the share of cases that is as good as all.
CHANCE_LIKENESS, ENOUGH_INDEPENDENT = 3.0, 0.45
# Where neighbours miss alike, a gain below this share of a constant's error counts as if it were
# seen in this many cases.
METHOD_ERROR, METHOD_CASES = 1e-4, 3

# Uncertainty

# The level at which residuals are judged not to be normal, or to exceed their error bars.
SIGNIFICANCE = 1e-3
# A quantile of the residuals is trusted with this many rows beyond it.
TAIL_ROWS = 2.5
# The curvature of a loss is taken over this many median deviations, times rows**(-1/5).
BANDWIDTH = 3.0
# Rounding the constants for print may move a formula by this share of its noise.
ROUNDING_SHARE = 0.2

# Shrinkage

# It is tried for this many weights, while cases < this × the unexplained share × symbols.
LEAST_SHRUNK, SHRINKS_BELOW = 3, 30
# Passes of the evidence procedure, and the change of weights, over their width, at which it stops.
RIDGE_PASSES, RIDGE_TOLERANCE = 12, 0.03
# For log odds, the width is as if this many terms had been seen, each adding this much over one
# standard deviation. It starts from at most the last number.
ODDS_PRIOR, WIDEST_START = (6.0, 1.0), 20.0
# The path of linear models starts from this many inputs, and drops them singly from this many.
PATH_INPUTS, PATH_SINGLY = 64, 14
# Inputs are worth a share of as many independent ones. A shrunken formula pays this power of that
# share for its choice of them, and is credited this for each weight, times the rest.
STAND_IN_POWER, STAND_IN_NATS = 3.0, 0.8

# Several classes

# The weight of a class's log loss against the rest, beside that of all classes together.
ALONE = 0.05
# Turns that each class gets with linear models before the search, and to settle after it.
LINEAR_TURNS, LAST_TURNS = 3, 1
# The formulas that a class takes from those turns into its search.
CARRIED = 4

# Which climb comes next

# The share of long climbs, from the first row whose unexplained share of the error is exceeded.
GROWING_SHARES = ((10 * NOISY, 0.7), (NOISY, 0.3), (-np.inf, 0.03))
# Half of the long climbs fit the target itself, on which they are judged in the end.
GROWING_PLAIN_SHARE = 0.5
# Short climbs go to transforms by these weights, and the one that has done best gets a bonus.
PLAIN_WEIGHT, ROBUST_WEIGHT, LOG_WEIGHT, OTHER_WEIGHT, BEST_BONUS = 3.0, 5.0, 2.0, 1.0, 2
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
# Prices vary, so that no one bias holds the search back: as powers of 2 times the criterion's,
# and for short climbs from a least price that spans a decade.
GROWING_PRICE_EXPONENTS, SHORT_PRICE_EXPONENTS, SHORT_PRICE = (-1.2, 0.3), (-2, 0), 0.03
# The share of short climbs that ignore what the criterion asks of a symbol. With this few cases
# it allows next to nothing, and all do.
PAST_SHARE, PAST_CASES = 0.1, 4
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
# With this few rows, any one may.
TINY_ROWS = 8
# The share of steps that add a term, and of those on an old term that seek it afresh.
NEW_TERM_SHARE, AFRESH_SHARE = 0.4, 0.15
# The candidates that are tuned on the sample, and those that are then judged on all rows.
TUNED, JUDGED = 6, 2
# A climb that looks for measured constants tunes this many more shapes, out of this many
# candidates, which are ranked by their price and this share of their fit.
SHAPES, SHAPE_POOL, SHAPE_FIT = 24, 400, 0.3
# The share of such climbs with up to this many cases, and with more.
MEASURING_SHARE, FEW_CASES = (0.6, 0.2), 256
# Each has only this share of the unary functions, or the most pliable one would take every place.
UNARY_KEPT = 0.4
# A model is offered as a formula if it is this close to the best.
NEAR_NATS = 5.0
# Tuning gains most in its first iterations: on the sample without and with more shapes, on all
# rows, and when it stops.
SAMPLE_ITERATIONS, POLISH_ITERATIONS, TERM_TOLERANCE = (4, 6), 3, 1e-4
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
# Pairs of rows that are bisected for a change of sign, and the halvings.
BISECTED, HALVINGS = 8, 26
# A pole takes a formula this many ranges past its values on the data.
POLE_REACH = 10

# Tidying

# Iterations of tuning for a new formula and for a finished one, and the gain at which they stop.
FIT_ITERATIONS, FINAL_ITERATIONS, TOLERANCE = 6, 40, 1e-6
# Passes of reweighting for a whole formula, the tries at each step, and the gain at which it has
# settled, for a new formula and for a finished one.
FORMULA_REWEIGHTINGS, STEP_HALVINGS, SETTLED_GAIN = 3, 3, (1e-3, 1e-9)
# A formula that leaves less than this share of the error may be exact, once it is tidied.
PRECISE = 1e-10
# Iterations for each move, for a noisy fit and for a precise one, and after the moves.
TIDY_ITERATIONS, SETTLING_ITERATIONS = (4, 8), 10
# After the first climbs, a formula this close to the best is tidied, up to this share of the work.
FIRST_CLIMBS, CLOSE_NATS, TIDYING_SHARE = 8, 12.0, 0.2
# A move must save this much, and an unfinished fit is never preferred for less than this.
LEAST_NATS, SHORT_OF_OPTIMUM = 0.05, 3.0
# A simple number is tried if it promises to lose less than this, or than this if it is 0 or 1,
# which also remove symbols. So many are tried at most.
SNAP_SLACK, SNAP_TRIALS = (2.0, 8.0), 6
# A part may be cut down to one that is smaller by less than this, or to an operand.
CUT = 8
# Variants are screened on this many rows, for a noisy fit and a precise one, with these iterations.
VARIANT_ROWS, VARIANT_ITERATIONS = (256, 48), 5
# The variants that are then fitted, if they promise to lose less than this.
VARIANTS_FITTED, VARIANT_SLACK = 4, 4.0
# Errors under this share of the formula's own count as that, since screening may overfit.
SAME_ERROR = 1e-3
# The most rewrites in a row, for a noisy fit and an exact one, and by what factor one may lengthen.
REWRITES, LONGER = (4, 12), 1.5
# So many of the best formulas are tidied at the end.
TIDIED_LAST = 3
