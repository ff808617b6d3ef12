"""The catalogue of our words in Simplified Chinese. `language.say` describes its slots."""

CHINESE = {
    " and ": "和",
    " or ": "或",
}
