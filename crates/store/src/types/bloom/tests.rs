use std::iter;

use super::*;

fn filter(error_rate: f64, capacity: u64, expansion: u16) -> Bloom {
    let spec = Spec { error_rate, capacity, expansion: NonZeroU16::new(expansion) };
    Bloom::new(spec, |_| true).unwrap()
}

fn item(number: u64) -> Item {
    Item::of(itoa::Buffer::new().format(number).as_bytes())
}

/// Adds items from `first` on until the last of so many layers is full. Returns the next item.
fn fill(bloom: &mut Bloom, first: u64, layers: usize) -> u64 {
    let mut next = first;
    while bloom.layers.len() < layers || !bloom.layers[layers - 1].is_full() {
        bloom.insert(item(next), |_| true).unwrap();
        next += 1;
    }
    next
}

/// The chance that some layer takes a new item for an old one, from the bits that are set. This
/// reaches rates far too low to be measured.
fn implied_error_rate(bloom: &Bloom) -> f64 {
    let of_layer = |layer: &Layer| {
        let bits = usize::from(layer.shape.slice_bits);
        let of_block = |block: &[u8]| -> f64 {
            let is_set = |bit: &usize| block[bit / 8] >> (bit % 8) & 1 == 1;
            let fullness = |slice| (slice * bits..).take(bits).filter(is_set).count() as f64;
            (0..layer.shape.slices.into()).map(|slice| fullness(slice) / bits as f64).product()
        };
        let sum: f64 = layer.blocks.iter().flatten().map(|block| of_block(block)).sum();
        sum / f64::from(layer.shape.blocks)
    };
    bloom.layers.iter().map(of_layer).sum()
}

fn runs(bloom: &Bloom) -> Vec<(usize, Vec<u8>)> {
    iter::successors(bloom.dump_run(0), |(end, _)| bloom.dump_run(*end)).collect()
}

#[test]
fn the_measured_error_rate_is_within_what_was_asked_for() {
    const TRIALS: u64 = 40_000;
    for (error_rate, capacity, expansion, layers) in
        [(0.01, 20_000, 0, 1), (0.01, 100, 2, 8), (0.05, 10, 1, 30), (0.5, 1, 3, 9)]
    {
        let mut bloom = filter(error_rate, capacity, expansion);
        let added = fill(&mut bloom, 0, layers);
        assert!((0..added).all(|number| bloom.contains(item(number))));

        let wrong = (added..added + TRIALS).filter(|&number| bloom.contains(item(number))).count();
        assert!(wrong as f64 <= error_rate * TRIALS as f64, "{wrong} for {:?}", bloom.spec);
        let implied = implied_error_rate(&bloom) * TRIALS as f64;
        assert!(wrong as f64 <= implied + 4.0 * implied.sqrt(), "{wrong} against {implied}");
    }
}

#[test]
fn a_full_filter_of_any_size_keeps_its_rate() {
    let mut next = 0;
    for error_rate in [0.999, 0.9, 0.5, 0.3, 0.1, 0.01, 1e-3, 1e-6, 1e-12, MIN_ERROR_RATE] {
        for capacity in [1, 2, 3, 10, 100, 1000, 8000] {
            let mut bloom = filter(error_rate, capacity, 0);
            next = fill(&mut bloom, next, 1);
            let rate = implied_error_rate(&bloom);
            assert!(rate <= error_rate, "{rate} for {:?}", bloom.spec);
            assert_eq!(bloom.item_count(), capacity);
        }
    }
}

#[test]
fn the_rate_holds_up_to_the_last_layer() {
    let mut bloom = filter(0.01, 2, 1);
    let next = fill(&mut bloom, 0, MAX_LAYERS);
    assert!(implied_error_rate(&bloom) <= 0.01);
    assert_eq!(bloom.insert(item(next), |_| true), Err(NoRoom::TooLarge));
    assert_eq!(bloom.insert(item(0), |_| true), Ok(false));
}

#[test]
fn a_large_filter_is_near_the_least_possible_size() {
    for (error_rate, least_bits) in [(0.01, 9.585), (0.001, 14.378), (0.0001, 19.170)] {
        let bits = filter(error_rate, 10_000_000, 0).heap_bytes() as f64 * 8.0 / 1e7;
        assert!((least_bits..least_bits * 1.06).contains(&bits), "{bits} at {error_rate}");
    }
}

#[test]
fn a_clone_keeps_its_bits_and_a_dump_restores_them() {
    let mut bloom = filter(0.001, 3000, 2);
    let next = fill(&mut bloom, 0, 2);
    bloom.insert(item(next), |_| true).unwrap();
    let (clone, header, dumped) = (bloom.clone(), bloom.dump_header(), runs(&bloom));
    fill(&mut bloom, next, 3);
    assert!(runs(&clone) == dumped && runs(&bloom) != dumped);

    let mut loaded = Header::parse(&header).unwrap().into_filter();
    dumped.iter().rev().for_each(|(end, run)| loaded.load_run(*end, run).unwrap());
    fill(&mut loaded, next, 3);
    assert!(loaded.dump_header() == bloom.dump_header() && runs(&loaded) == runs(&bloom));
    assert_eq!(loaded.heap_bytes(), bloom.heap_bytes());
}

#[test]
fn saved_filters_keep_their_meaning() {
    let mut bloom = filter(0.1, 1, 2);
    fill(&mut bloom, 0, 2);
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let parts = iter::once(bloom.dump_header()).chain(runs(&bloom).into_iter().map(|run| run.1));
    let header = concat!(
        "4c564246019a9999999999b93f0200",
        "0100000000000000010000000600040100000000000000",
        "0200000000000000010000000800060200000000000000",
    );
    assert_eq!(Vec::from_iter(parts.map(|part| hex(&part))), [header, "a08004", "2428a0282160"]);
}

#[test]
fn a_forged_dump_is_refused_or_harmless() {
    let mut bloom = filter(0.01, 10, 2);
    fill(&mut bloom, 0, 2);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut header = bloom.dump_header();
        for _ in 0..rng.usize(1..4) {
            let position = rng.usize(..header.len());
            header[position] = [0, 1, 255, rng.u8(..)][rng.usize(..4)];
        }
        header.truncate(rng.usize(..8 * header.len()));
        let Ok(header) = Header::parse(&header) else { continue };
        if header.filter_bytes() < 1 << 20 {
            let mut forged = header.into_filter();
            _ = forged.load_run(rng.usize(..4), &vec![rng.u8(..); rng.usize(..60)]);
            (0..20).for_each(|number| _ = forged.insert(item(number), |bytes| bytes < 1 << 20));
            assert!(forged.item_count() <= forged.capacity());
        }
    }
}

#[test]
fn only_sensible_shapes_are_valid() {
    for error_rate in [1.0 - f64::EPSILON, 0.5, 0.01, 1e-9, MIN_ERROR_RATE / 2e6] {
        for capacity in (0..2000).map(|step| 1.01_f64.powi(step) as u64) {
            assert!(Shape::holding(capacity, error_rate).is_some(), "{capacity} at {error_rate}");
        }
    }
    assert!(!Shape { capacity: 1, blocks: 100_000_000, slice_bits: 1, slices: 1 }.is_valid());
}

#[test]
fn a_filter_is_discarded_in_steps() {
    let mut bloom = filter(0.01, 1_000_000, 2);
    while !bloom.is_spent() {
        let before = bloom.heap_bytes();
        bloom.discard(100_000);
        assert!((1..110_000).contains(&(before - bloom.heap_bytes())));
    }
    assert_eq!(bloom.layer_bytes, 0);
}
