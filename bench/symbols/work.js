function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
function shuffle(n) { return JSON.parse(JSON.stringify(Array.from({length: n}, (_, i) => ({key: i * 7919 % n})))); }
function work() { return fibonacci(25) + shuffle(500).sort((a, b) => a.key - b.key).join().replace(/o+/g, "0").length; }
for (const end = Date.now() + 1000 * process.argv[2]; Date.now() < end;) work();
