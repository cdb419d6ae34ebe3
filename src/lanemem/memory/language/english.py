"""What ranking knows of English. Other languages do without it."""

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be been before being both but by can could d did
    didn do does doesn doing don during each for from had has have having he her here hers him his how i if
    in into is isn it its just ll m me might more most my no nor not of on once only or other our ours re s
    she should so some such t than that the their theirs them then there these they this those through to too
    us ve very was wasn we were what when where which while who whom whose why will with would you your
    yours""".split()
)

# Words whose forms the stemmer cannot join.
_IRREGULAR = """become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought
    catch/caught child/children/kid choose/chose/chosen come/came draw/drew/drawn drive/drove/driven
    eat/ate/eaten fall/fell/fallen feel/felt find/found fly/flew/flown forget/forgot/forgotten
    freeze/froze/frozen get/got/gotten give/gave/given go/went/gone grow/grew/grown hang/hung hear/heard
    hide/hid/hidden hold/held index/indices keep/kept know/knew/known lead/led leave/left lose/lost make/made
    mean/meant meet/met pay/paid ride/rode run/ran say/said see/saw/seen sell/sold send/sent sing/sang/sung
    sleep/slept speak/spoke/spoken spend/spent steal/stole/stolen swim/swam take/took/taken teach/taught
    tell/told think/thought throw/threw/thrown wake/woke wear/wore/worn win/won write/wrote/written"""
FORMS = {form: forms for entry in _IRREGULAR.split() for forms in [entry.split("/")] for form in forms}

MONTHS = "january february march april may june july august september october november december".split()
TIME_WORDS = (
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:last|next|this|past) (?:\w+ )?"
    r"(?:night|week|weekend|month|year|summer|winter|spring|fall|autumn|morning)|(?:mon|tues|wednes|thurs|fri"
    r"|satur|sun)day|(?:19|20)\d\d|years|months|weeks|the other day)\b"
)
