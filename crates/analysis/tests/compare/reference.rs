//! Intervals and p-values against SciPy 1.17.1 and statsmodels 0.15.0.
//!
//! The p-values are those of `ttest_ind(new, base, equal_var=False)`, through `multipletests` with
//! `method="holm"` over the rows and their total. A bound is no formula's: it is the ratio r, found by
//! `brentq`, at which the statistic of `new` against `r * base` is ±`t.ppf(0.975, df)`.

use crate::support::{compare, kernel, row, run, runs_of};
use kernelscope_analysis::compare::Change;

/// The change with its low and high bound, in percent, and the adjusted p-value.
type Truth = [f64; 4];

/// A name, and its times in the base runs and the new ones.
type Row = (&'static str, [&'static [u64]; 2], Truth);

const ROWS: [Row; 6] = [
    (
        "slower",
        [&[10120, 9870, 10040, 9950, 10210], &[11210, 10890, 11030, 11340, 10960, 11100]],
        [10.4635718, 8.34646808, 12.6212333, 6.16040559e-06],
    ),
    (
        "faster",
        [&[52000, 50500, 51200, 53100, 49800], &[46100, 47900, 45200, 48800, 46600, 44900]],
        [-9.22967004, -12.7562178, -5.586112, 0.00170824503],
    ),
    (
        "alike",
        [&[731, 745, 728, 752, 739], &[748, 729, 741, 756, 733, 744]],
        [0.383400992, -1.44351442, 2.24747723, 0.647235532],
    ),
    (
        "noisier",
        [&[2003, 1998, 2001, 2000, 1997], &[2100, 2630, 2240, 2950, 2020, 2410]],
        [19.5952929, 1.1897318, 38.0013044, 0.122849641],
    ),
    (
        "tripled",
        [&[400, 470, 380, 520, 430], &[1310, 1190, 1450, 1280, 1220, 1390]],
        [196.969697, 157.096801, 247.263745, 5.37340047e-07],
    ),
    (
        "steady",
        [&[1024, 1024, 1024, 1024, 1024], &[1024, 1056, 1056, 1024, 1088, 1056]],
        [2.60416667, 0.135459009, 5.07287432, 0.122849641],
    ),
];
const TOTAL: Truth = [-3.65813108, -6.76387872, -0.477468423, 0.11576855];

#[track_caller]
fn expect(change: &Change, truth: Truth) {
    let figures = [
        change.change_percent,
        change.change_low_percent,
        change.change_high_percent,
        change.adjusted_p_value,
    ];
    let is_close =
        |(figure, truth): (Option<f64>, f64)| (figure.unwrap() / truth - 1.0).abs() < 1e-7;
    assert!(figures.into_iter().zip(truth).all(is_close), "{figures:?} is not {truth:?}");
}

#[test]
fn figures_match_the_reference() {
    let [base, new] = [0, 1].map(|side| {
        let nth = |nth: usize| run(ROWS.map(|(name, times, _)| kernel(name, times[side][nth])));
        Vec::from_iter((0..ROWS[0].1[side].len()).map(nth))
    });
    let comparison = compare(&base, &new);
    ROWS.iter().for_each(|(name, _, truth)| expect(&row(&comparison, name).change, *truth));
    expect(&comparison.total, TOTAL);
}

#[test]
fn a_base_that_could_be_zero_leaves_the_ratio_unbounded() {
    let total = compare(&runs_of("a", &[10, 10, 3000]), &runs_of("a", &[900, 1000, 1100])).total;
    assert_eq!((total.change_low_percent, total.change_high_percent), (None, None));
}
