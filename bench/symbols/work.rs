use std::collections::BTreeMap;
use std::time::Instant;

fn fibonacci(n: usize) -> usize {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let (start, mut total) = (Instant::now(), 0);
    while start.elapsed().as_secs_f64() < seconds {
        let map: BTreeMap<_, _> = (0..2000).map(|i| ((i * 7919).to_string(), i)).collect();
        total += fibonacci(24 + total % 2) + map.len();
    }
    println!("{total}");
}
