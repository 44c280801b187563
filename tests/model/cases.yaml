# Worked examples, and inputs that other Naive Bayes libraries get wrong.
# learn: pairs of a repeat count and an event, gone through `rounds` times. expect.p: a closed range for a class's probability.

- name: "two cookie bowls"
  config: {features: {cookie: {kind: category}}, model: {method: textbook, smoothing: 0}}
  learn:
    - [30, {cookie: vanilla, label: bowl1}]
    - [10, {cookie: chocolate, label: bowl1}]
    - [20, {cookie: vanilla, label: bowl2}]
    - [20, {cookie: chocolate, label: bowl2}]
  ask: {cookie: vanilla}
  expect: {p: {bowl1: [0.5999, 0.6001]}}

- name: "screening test for a rare illness"
  config: {features: {positive: {kind: boolean}}, model: {method: textbook, smoothing: 0}}
  learn:
    - [9, {positive: true, label: ill}]
    - [1, {positive: false, label: ill}]
    - [99, {positive: true, label: well}]
    - [891, {positive: false, label: well}]
  ask: {positive: true}
  expect: {p: {ill: [0.083233, 0.083433]}}

- name: "beer order, one feature given"
  config: {features: {time: {kind: category}, adult: {kind: boolean}}, model: {method: textbook, smoothing: 0}}
  learn: &beer
    - [1, {time: morning, adult: true, label: none}]
    - [1, {time: morning, adult: false, label: none}]
    - [1, {time: lunch, adult: true, label: beer}]
    - [1, {time: lunch, adult: false, label: none}]
    - [1, {time: lunch, adult: false, label: none}]
    - [1, {time: evening, adult: true, label: beer}]
    - [1, {time: evening, adult: true, label: beer}]
    - [1, {time: evening, adult: true, label: beer}]
    - [1, {time: evening, adult: true, label: none}]
    - [1, {time: evening, adult: false, label: none}]
  ask: {time: evening}
  expect: {p: {beer: [0.5999, 0.6001]}}

- name: "beer order, both features"
  config: {features: {time: {kind: category}, adult: {kind: boolean}}, model: {method: textbook, smoothing: 0}}
  learn: *beer
  ask: {time: evening, adult: true}
  expect: {p: {beer: [0.818082, 0.818282]}}

- name: "who said it"
  config: {features: {words: {kind: counts}}, model: {method: textbook, smoothing: 0}}
  learn:
    - [1, {words: {love: 5, deal: 2, life: 3}, label: a}]
    - [1, {words: {love: 1, deal: 8, life: 1}, label: b}]
  ask: {words: [love, life]}
  expect: {p: {a: [0.9374, 0.9376]}}

- name: "weather, mixed kinds"
  config: {features: {outlook: {kind: category}, temperature: {kind: number}, humidity: {kind: number}, windy: {kind: boolean}}, model: {method: textbook, smoothing: 0}}
  learn: &weather
    - [1, {outlook: sunny, temperature: 85, humidity: 85, windy: false, label: 'no'}]
    - [1, {outlook: sunny, temperature: 80, humidity: 90, windy: true, label: 'no'}]
    - [1, {outlook: overcast, temperature: 83, humidity: 86, windy: false, label: 'yes'}]
    - [1, {outlook: rainy, temperature: 70, humidity: 96, windy: false, label: 'yes'}]
    - [1, {outlook: rainy, temperature: 68, humidity: 80, windy: false, label: 'yes'}]
    - [1, {outlook: rainy, temperature: 65, humidity: 70, windy: true, label: 'no'}]
    - [1, {outlook: overcast, temperature: 64, humidity: 65, windy: true, label: 'yes'}]
    - [1, {outlook: sunny, temperature: 72, humidity: 95, windy: false, label: 'no'}]
    - [1, {outlook: sunny, temperature: 69, humidity: 70, windy: false, label: 'yes'}]
    - [1, {outlook: rainy, temperature: 75, humidity: 80, windy: false, label: 'yes'}]
    - [1, {outlook: sunny, temperature: 75, humidity: 70, windy: true, label: 'yes'}]
    - [1, {outlook: overcast, temperature: 72, humidity: 90, windy: true, label: 'yes'}]
    - [1, {outlook: overcast, temperature: 81, humidity: 75, windy: false, label: 'yes'}]
    - [1, {outlook: rainy, temperature: 71, humidity: 91, windy: true, label: 'no'}]
  ask: {outlook: sunny, temperature: 66, humidity: 90, windy: true}
  expect: {p: {'yes': [0.207802, 0.208002]}}

- name: "weather, outlook missing"
  config: {features: {outlook: {kind: category}, temperature: {kind: number}, humidity: {kind: number}, windy: {kind: boolean}}, model: {method: textbook, smoothing: 0}}
  learn: *weather
  ask: {temperature: 66, humidity: 90, windy: true, outlook: null}
  expect: {p: {'yes': [0.414649, 0.414849]}}

- name: "weather, Laplace correction of a zero count"
  config: {features: {outlook: {kind: category}, temperature: {kind: number}, humidity: {kind: number}, windy: {kind: boolean}}, model: {method: textbook, smoothing: 1}}
  learn: *weather
  ask: {outlook: overcast, temperature: 66, humidity: 90, windy: true}
  expect: {p: {'yes': [0.730055, 0.730255]}}

- name: "bag of words, multinomial"
  config: {features: {text: {kind: text}}, model: {method: textbook, smoothing: 1}}
  learn: &words
    - [1, {text: pixels feed the convolution, label: vision}]
    - [1, {text: the convolution labels pixels and more pixels, label: vision}]
    - [1, {text: tokens feed the attention, label: language}]
    - [1, {text: attention labels tokens, label: language}]
  ask: {text: the attention labels pixels pixels}
  expect: {p: {vision: [0.723767, 0.723967]}}

- name: "bag of words, Bernoulli"
  config: {features: {text: {kind: text, distribution: bernoulli}}, model: {method: textbook, smoothing: 1}}
  learn: *words
  ask: {text: the attention labels pixels pixels}
  expect: {p: {vision: [0.3999, 0.4001]}}

- name: "long counts do not underflow"
  config: {features: {w: {kind: counts}}, model: {method: textbook, smoothing: 1}}
  learn:
    - [1, {w: {a: 2, b: 1}, label: x}]
    - [1, {w: {a: 1, b: 2}, label: y}]
  ask: {w: {a: 5001, b: 5000}}
  expect: {p: {x: [0.5999, 0.6001]}}

- name: "a word pair means more than its words"
  config: {features: {text: {kind: text, ngrams: 2}}}
  learn:
    - [20, {text: chicago bulls, label: sport}]
    - [20, {text: bulls chicago, label: farm}]
  ask: {text: Chicago Bulls}
  expect: {label: sport}

- name: "a class with zero variance"
  config: {features: {x: {kind: number}}}
  learn:
    - [1, {x: 5, label: a}]
    - [1, {x: 5, label: a}]
    - [1, {x: 1, label: b}]
    - [1, {x: 9, label: b}]
  ask: {x: 5}
  expect: {label: a}

- name: "a class seen once"
  config: {features: {x: {kind: number}}}
  learn:
    - [1, {x: 1, label: ok}]
    - [1, {x: 2, label: ok}]
    - [1, {x: 3, label: ok}]
    - [1, {x: 900, label: fraud}]
  ask: {x: 900}
  expect: {label: fraud}

- name: "a value beyond every class"
  config: {features: {x: {kind: number}}}
  learn:
    - [1, {x: 1, label: ok}]
    - [1, {x: 2, label: ok}]
    - [1, {x: 3, label: ok}]
    - [1, {x: 900, label: fraud}]
    - [1, {x: 910, label: fraud}]
  ask: {x: 1000}
  expect: {label: fraud}

- name: "a wide feature does not flatten a narrow one"
  config: {features: {x: {kind: number}, z: {kind: number}}}
  learn:
    - [5, {x: 0.1, z: 0, label: a}]
    - [5, {x: 0.2, z: 1000000000.0, label: a}]
    - [5, {x: 0.8, z: 0, label: b}]
    - [5, {x: 0.9, z: 1000000000.0, label: b}]
  ask: {x: 0.85, z: 0}
  expect: {label: b, p: {b: [0.8, 1]}}

- name: "a feature that one class never had decides nothing"
  config: {features: {x: {kind: number}, n: {kind: number}}}
  learn:
    - [5, {x: 1, label: ok}]
    - [5, {x: 3, label: ok}]
    - [5, {x: 4, n: 1, label: fraud}]
    - [5, {x: 6, n: 2, label: fraud}]
  ask: {x: 2, n: 1.5}
  expect: {label: ok}

- name: "an unseen category leaves the prior"
  config: {features: {country: {kind: category}}}
  learn:
    - [90, {country: US, label: ok}]
    - [10, {country: FR, label: fraud}]
  ask: {country: BR}
  expect: {label: null, p: {fraud: [0.05, 0.15]}}

- name: "unseen words do not favour the small class"
  config: {features: {text: {kind: text}}}
  learn:
    - [90, {text: 'hello hello hello hello hello hello hello hello hello hello ', label: ham}]
    - [10, {text: win, label: spam}]
  ask: {text: quartz zebra}
  expect: {label: null, p: {spam: [0.05, 0.15]}}

- name: "a class that arrives late"
  config: {features: {text: {kind: text}}}
  learn:
    - [20, {text: lunch today, label: ham}]
    - [20, {text: win cash, label: spam}]
    - [20, {text: verify password, label: phish}]
  ask: {text: verify your password}
  expect: {label: phish}

- name: "1, 1.0 and \"1\" are one label"
  config: {features: {c: {kind: category}}, model: {method: textbook, smoothing: 0}}
  learn:
    - [1, {c: u, label: 1}]
    - [1, {c: u, label: 1.0}]
    - [1, {c: u, label: '1'}]
    - [1, {c: u, label: 0}]
  ask: {c: u}
  expect: {p: {'1': [0.7499, 0.7501]}}

- name: "a number sent as a string"
  config: {features: {x: {kind: number}}}
  learn:
    - [1, {x: '1', label: a}]
    - [1, {x: '2.5', label: a}]
    - [1, {x: '3', label: a}]
    - [1, {x: 11, label: b}]
    - [1, {x: 12, label: b}]
    - [1, {x: 13, label: b}]
  ask: {x: '2'}
  expect: {label: a}

- name: "one class is not a model"
  config: {features: {text: {kind: text}}}
  learn:
    - [3, {text: hello, label: ham}]
  ask: {text: hello}
  expect: {label: null}

- name: "zero-width spaces between letters"
  config: {features: {text: {kind: text}}}
  rounds: 5
  learn:
    - [1, {"text": "claim your prize money now", "label": "spam"}]
    - [1, {"text": "are we still meeting for lunch", "label": "ham"}]
    - [1, {"text": "i will call you after work", "label": "ham"}]
    - [1, {"text": "verify your account password today", "label": "spam"}]
    - [1, {"text": "the notes from class are on my desk", "label": "ham"}]
    - [1, {"text": "see you at the station at six", "label": "ham"}]
  ask: {"text": "c\u200bl\u200ba\u200bi\u200bm p\u200br\u200bi\u200bz\u200be m\u200bo\u200bn\u200be\u200by"}
  expect: {label: spam, p: {spam: [0.8, 1]}}

- name: "an invisible character inside words, textbook"
  config: {features: {text: {kind: text}}, model: {method: textbook}}
  rounds: 5
  learn:
    - [1, {"text": "claim your prize money now", "label": "spam"}]
    - [1, {"text": "are we still meeting for lunch", "label": "ham"}]
    - [1, {"text": "i will call you after work", "label": "ham"}]
    - [1, {"text": "verify your account password today", "label": "spam"}]
    - [1, {"text": "the notes from class are on my desk", "label": "ham"}]
    - [1, {"text": "see you at the station at six", "label": "ham"}]
  ask: {"text": "c\u2062laim p\u2062rize m\u2062oney"}
  expect: {label: spam, p: {spam: [0.8, 1]}}

- name: "a message that is one known emoji"
  config: {features: {text: {kind: text}}}
  rounds: 20
  learn:
    - [1, {"text": "😡", "label": "angry"}]
    - [1, {"text": "😍", "label": "happy"}]
  ask: {"text": "😡"}
  expect: {label: angry}

- name: "Turkish dotless i in capitals"
  config: {features: {text: {kind: text}}}
  rounds: 8
  learn:
    - [1, {"text": "iade istiyorum", "label": "refund"}]
    - [1, {"text": "ürün kırık çıktı", "label": "damage"}]
    - [1, {"text": "kargo nerede kaldı", "label": "delivery"}]
    - [1, {"text": "siparişim hala gelmedi", "label": "delivery"}]
    - [1, {"text": "iptal edin lütfen", "label": "refund"}]
  ask: {"text": "KIRIK ÇIKTI"}
  expect: {label: damage}

- name: "Arabic vowel marks"
  config: {features: {text: {kind: text}}}
  rounds: 8
  learn:
    - [1, {"text": "خدمة ممتازة شكرا", "label": "good"}]
    - [1, {"text": "منتج جميل", "label": "good"}]
    - [1, {"text": "طلب متأخر", "label": "bad"}]
    - [1, {"text": "جهاز مكسور", "label": "bad"}]
    - [1, {"text": "سعر مرتفع", "label": "bad"}]
  ask: {"text": "مُنْتَجٌ جَمِيلٌ"}
  expect: {label: good}

- name: "half an emoji in a field that is not read"
  config: {features: {text: {kind: text}}}
  rounds: 5
  learn:
    - [1, {"text": "claim your prize money now", "label": "spam"}]
    - [1, {"text": "are we still meeting for lunch", "label": "ham"}]
    - [1, {"text": "i will call you after work", "label": "ham"}]
    - [1, {"text": "verify your account password today", "label": "spam"}]
    - [1, {"text": "the notes from class are on my desk", "label": "ham"}]
    - [1, {"text": "see you at the station at six", "label": "ham"}]
  ask: {"text": "claim your prize money", "preview": "claim \ud83d"}
  expect: {label: spam}

- name: "a path into a list of objects"
  config: {features: {sku: {kind: category, path: items.0.sku}}}
  rounds: 10
  learn:
    - [1, {"items": [{"sku": "book"}], "label": "ok"}]
    - [1, {"items": [{"sku": "giftcard"}], "label": "fraud"}]
  ask: {"items": [{"sku": "giftcard"}]}
  expect: {label: fraud}

- name: "a time with a UTC suffix"
  config: {features: {text: {kind: text}}, fields: {time: at}}
  rounds: 5
  learn:
    - [1, {"text": "claim your prize money now", "label": "spam", "at": "2026-05-01 12:00:00 UTC"}]
    - [1, {"text": "are we still meeting for lunch", "label": "ham", "at": "2026-05-01 12:00:00 UTC"}]
    - [1, {"text": "i will call you after work", "label": "ham", "at": "2026-05-01 12:00:00 UTC"}]
    - [1, {"text": "verify your account password today", "label": "spam", "at": "2026-05-01 12:00:00 UTC"}]
    - [1, {"text": "the notes from class are on my desk", "label": "ham", "at": "2026-05-01 12:00:00 UTC"}]
    - [1, {"text": "see you at the station at six", "label": "ham", "at": "2026-05-01 12:00:00 UTC"}]
  ask: {"text": "claim prize money", "at": "2026-05-01 12:00:01 UTC"}
  expect: {label: spam}

- name: "good words hidden by display:none"
  config: {"features": {"text": {"kind": "text"}}}
  rounds: 5
  learn:
    - [1, {"text": "claim your prize money now", "label": "spam"}]
    - [1, {"text": "verify your account password today", "label": "spam"}]
    - [1, {"text": "cheap pills with free shipping", "label": "spam"}]
    - [1, {"text": "are we still meeting for lunch", "label": "ham"}]
    - [1, {"text": "i will call you after work", "label": "ham"}]
    - [1, {"text": "the notes from class are on my desk", "label": "ham"}]
    - [1, {"text": "see you at the station at six", "label": "ham"}]
    - [1, {"text": "thanks for the report and the slides", "label": "ham"}]
  ask: {"text": "<p>claim your prize money now</p><div style=\"display:none\">are we still meeting for lunch i will call you after work the notes from class are on my desk see you at the station at six thanks for the report and the slides</div>"}
  expect: {"label": "spam"}

- name: "a mail subject in base64 encoded words"
  config: {"features": {"text": {"kind": "text"}}}
  rounds: 5
  learn:
    - [1, {"text": "claim your prize money now", "label": "spam"}]
    - [1, {"text": "verify your account password today", "label": "spam"}]
    - [1, {"text": "cheap pills with free shipping", "label": "spam"}]
    - [1, {"text": "are we still meeting for lunch", "label": "ham"}]
    - [1, {"text": "i will call you after work", "label": "ham"}]
    - [1, {"text": "the notes from class are on my desk", "label": "ham"}]
    - [1, {"text": "see you at the station at six", "label": "ham"}]
    - [1, {"text": "thanks for the report and the slides", "label": "ham"}]
  ask: {"text": "=?UTF-8?B?Y2xhaW0geW91ciBwcml6ZSBtb25leQ==?="}
  expect: {"label": "spam"}

- name: "an amount with a dollar sign and a thousands comma"
  config: {"features": {"amount": {"kind": "number"}}}
  rounds: 5
  learn:
    - [1, {"amount": -30, "label": "spend"}]
    - [1, {"amount": -12.5, "label": "spend"}]
    - [1, {"amount": -45, "label": "spend"}]
    - [1, {"amount": -110, "label": "spend"}]
    - [1, {"amount": 1400, "label": "income"}]
    - [1, {"amount": 1250, "label": "income"}]
    - [1, {"amount": 1900, "label": "income"}]
  ask: {"amount": "$1,250.00"}
  expect: {"label": "income"}

- name: "a negative amount in parentheses"
  config: {"features": {"amount": {"kind": "number"}}}
  rounds: 5
  learn:
    - [1, {"amount": -20, "label": "purchase"}]
    - [1, {"amount": -30, "label": "purchase"}]
    - [1, {"amount": -45, "label": "purchase"}]
    - [1, {"amount": -60, "label": "purchase"}]
    - [1, {"amount": 20, "label": "refund"}]
    - [1, {"amount": 30, "label": "refund"}]
    - [1, {"amount": 45, "label": "refund"}]
    - [1, {"amount": 60, "label": "refund"}]
    - [1, {"amount": 25, "label": "refund"}]
  ask: {"amount": "(30.00)"}
  expect: {"label": "purchase"}

- name: "a dash for a number that the log does not have"
  config: {"features": {"text": {"kind": "text"}, "took": {"kind": "number"}}}
  rounds: 5
  learn:
    - [1, {"text": "GET /health ok", "took": 0.002, "label": "normal"}]
    - [1, {"text": "GET /cart ok", "took": 0.02, "label": "normal"}]
    - [1, {"text": "upstream connection refused", "took": 1.5, "label": "outage"}]
  ask: {"text": "upstream connection refused", "took": "-"}
  expect: {"label": "outage"}

- name: "a time as an access log writes it"
  config: {"features": {"at": {"kind": "time"}}}
  rounds: 5
  learn:
    - [1, {"at": "2026-03-02T03:10:00Z", "label": "fraud"}]
    - [1, {"at": "2026-03-03T03:10:00Z", "label": "fraud"}]
    - [1, {"at": "2026-03-02T14:10:00Z", "label": "ok"}]
    - [1, {"at": "2026-03-03T14:10:00Z", "label": "ok"}]
    - [1, {"at": "2026-03-04T14:10:00Z", "label": "ok"}]
  ask: {"at": "09/Mar/2026:03:20:00 +0000"}
  expect: {"label": "fraud"}

- name: "a Debezium date, in days since 1970"
  config: {"features": {"day": {"kind": "time"}}, "fields": {"root": "payload"}}
  rounds: 5
  learn:
    - [1, {"schema": {"type": "struct", "fields": [{"field": "day", "type": "int32", "name": "io.debezium.time.Date", "version": 1}, {"field": "label", "type": "string"}]}, "payload": {"day": 20514, "label": "weekday"}}]
    - [1, {"schema": {"type": "struct", "fields": [{"field": "day", "type": "int32", "name": "io.debezium.time.Date", "version": 1}, {"field": "label", "type": "string"}]}, "payload": {"day": 20515, "label": "weekday"}}]
    - [1, {"schema": {"type": "struct", "fields": [{"field": "day", "type": "int32", "name": "io.debezium.time.Date", "version": 1}, {"field": "label", "type": "string"}]}, "payload": {"day": 20516, "label": "weekday"}}]
    - [1, {"schema": {"type": "struct", "fields": [{"field": "day", "type": "int32", "name": "io.debezium.time.Date", "version": 1}, {"field": "label", "type": "string"}]}, "payload": {"day": 20517, "label": "weekday"}}]
    - [1, {"schema": {"type": "struct", "fields": [{"field": "day", "type": "int32", "name": "io.debezium.time.Date", "version": 1}, {"field": "label", "type": "string"}]}, "payload": {"day": 20518, "label": "weekday"}}]
    - [1, {"schema": {"type": "struct", "fields": [{"field": "day", "type": "int32", "name": "io.debezium.time.Date", "version": 1}, {"field": "label", "type": "string"}]}, "payload": {"day": 20519, "label": "weekend"}}]
    - [1, {"schema": {"type": "struct", "fields": [{"field": "day", "type": "int32", "name": "io.debezium.time.Date", "version": 1}, {"field": "label", "type": "string"}]}, "payload": {"day": 20520, "label": "weekend"}}]
  ask: {"schema": {"type": "struct", "fields": [{"field": "day", "type": "int32", "name": "io.debezium.time.Date", "version": 1}, {"field": "id", "type": "string"}]}, "payload": {"day": 20526, "id": "ask"}}
  expect: {"label": "weekend"}

- name: "fields.root is a string of JSON, as from Debezium for MongoDB"
  config: {"features": {"text": {"kind": "text"}}, "fields": {"root": "after"}}
  rounds: 5
  learn:
    - [1, {"op": "c", "after": "{\"text\": \"claim your prize money now\", \"label\": \"spam\"}"}]
    - [1, {"op": "c", "after": "{\"text\": \"verify your account password today\", \"label\": \"spam\"}"}]
    - [1, {"op": "c", "after": "{\"text\": \"cheap pills with free shipping\", \"label\": \"spam\"}"}]
    - [1, {"op": "c", "after": "{\"text\": \"are we still meeting for lunch\", \"label\": \"ham\"}"}]
    - [1, {"op": "c", "after": "{\"text\": \"i will call you after work\", \"label\": \"ham\"}"}]
    - [1, {"op": "c", "after": "{\"text\": \"the notes from class are on my desk\", \"label\": \"ham\"}"}]
    - [1, {"op": "c", "after": "{\"text\": \"see you at the station at six\", \"label\": \"ham\"}"}]
    - [1, {"op": "c", "after": "{\"text\": \"thanks for the report and the slides\", \"label\": \"ham\"}"}]
  ask: {"op": "c", "after": "{\"id\": \"ask\", \"text\": \"claim your prize\"}"}
  expect: {"label": "spam"}

- name: "a MongoDB $numberLong"
  config: {"features": {"amount": {"kind": "number"}}}
  rounds: 5
  learn:
    - [1, {"amount": -30, "label": "spend"}]
    - [1, {"amount": -12.5, "label": "spend"}]
    - [1, {"amount": -45, "label": "spend"}]
    - [1, {"amount": -110, "label": "spend"}]
    - [1, {"amount": 1400, "label": "income"}]
    - [1, {"amount": 1250, "label": "income"}]
    - [1, {"amount": 1900, "label": "income"}]
  ask: {"amount": {"$numberLong": "1400"}}
  expect: {"label": "income"}

- name: "a label that is a list of one"
  config: {"features": {"text": {"kind": "text"}}}
  rounds: 5
  learn:
    - [1, {"text": "claim your prize money now", "label": ["spam"]}]
    - [1, {"text": "verify your account password today", "label": ["spam"]}]
    - [1, {"text": "cheap pills with free shipping", "label": ["spam"]}]
    - [1, {"text": "are we still meeting for lunch", "label": ["ham"]}]
    - [1, {"text": "i will call you after work", "label": ["ham"]}]
    - [1, {"text": "the notes from class are on my desk", "label": ["ham"]}]
    - [1, {"text": "see you at the station at six", "label": ["ham"]}]
    - [1, {"text": "thanks for the report and the slides", "label": ["ham"]}]
  ask: {"text": "claim your prize"}
  expect: {"label": "spam"}
