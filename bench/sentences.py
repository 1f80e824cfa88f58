"""Sentences for measuring a text encoder. The two lists share none."""

CALIBRATION = (
    "The ferry leaves at seven unless the wind picks up.",
    "How do I reset the password on my router?",
    "She planted tomatoes along the south wall, where the bricks stay warm after sunset.",
    "Interest rates were left unchanged for the third month in a row.",
    "No parking.",
    "A red fox crossed the frozen field and vanished into the hedge.",
    "Whisk the eggs with sugar until pale, then fold in the flour a spoonful at a time.",
    "The compiler reported 14 warnings, but the tests still passed.",
    "My knee hurts when I climb stairs, though not when I walk on level ground.",
    "Which planets can be seen without a telescope?",
    "The defendant was released after the only witness withdrew her statement.",
    "They lost 3-1 at home, and the coach resigned the next morning.",
    "Thanks, that fixed it!",
    "Glaciers store most of the world's fresh water, and many are retreating faster than "
    "the models of twenty years ago predicted.",
    "The second movement opens with a quiet melody for the oboe.",
    "cheap flights to Lisbon in October",
    "Tenants must give two months' notice in writing before they move out.",
    "I ordered a blue jacket in size M, and received a green one that is far too large.",
    "Rome grew from a cluster of hill villages into the capital of an empire.",
    "Children learn to read sooner when someone reads aloud to them every day.",
    "Turn left at the bakery, and the station is straight ahead.",
    "The vaccine has to be kept below eight degrees until it is used.",
    "What a dull film that was.",
    "Our meeting has moved to Thursday at 10:30; please bring last quarter's figures, and tell "
    "me by tomorrow if you cannot come, so that I can book a smaller room.",
)

CHECK = (
    "A man is repairing a bicycle in his garage.",
    "Why does bread go stale faster in the fridge?",
    "The museum will close for renovation until next spring.",
    "Heavy rain flooded several roads in the north of the county overnight.",
    "Good morning.",
    "Bees tell each other where the flowers are by dancing.",
    "The database ran out of connections shortly after the new version was deployed.",
    "best running shoes for flat feet",
    "He had not spoken to his brother in years, and did not know how to begin the letter.",
    "Shares in the carmaker fell by 6% after it recalled two of its models.",
    "Take one tablet twice a day with food.",
    "Can I change my ticket to an earlier train?",
    "The novel follows three generations of a family who keep a lighthouse on a remote island, "
    "and who slowly lose touch with the mainland.",
    "Light travels more slowly through glass than through air.",
    "The soup was cold and the waiter was rude, so we will not be back.",
    "Parliament will vote on the housing bill next week.",
    "Two dogs are chasing a ball on the beach.",
    "Every even number greater than two seems to be the sum of two primes.",
    "I'm sorry I missed your call.",
    "She won the marathon in her first year as a professional.",
)
