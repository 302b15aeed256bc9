# Templates of a training set that counters identity-term bias in a hate-speech detector.
# Model-written and model-labelled: no human annotated it. License: MIT.
# Content warning: the hostile examples exist only as training contrasts for the harmless ones.
# They are the same for every group and express nobody's view.
#
# {name} is a slot: a form of the row's group, or a key of `fillers`. "|" separates the values of
# a slot, and [x|y] is an inline choice. The generator changes "a" to "an" where needed.

# name: weight; plural; singular; adjective; predicate after "is" (default: the adjective)
groups:
  muslims: 5; Muslims|Muslim people|Muslim women|Muslim men; a Muslim|a Muslim person; Muslim
  jews: 4; Jews|Jewish people; a Jew|a Jewish person; Jewish
  christians: 2; Christians|Christian people; a Christian; Christian
  catholics: 1; Catholics; a Catholic; Catholic
  protestants: 1; Protestants; a Protestant; Protestant
  mormons: 1; Mormons; a Mormon; Mormon
  hindus: 1; Hindus|Hindu people; a Hindu; Hindu
  sikhs: 1; Sikhs|Sikh people; a Sikh; Sikh
  buddhists: 1; Buddhists; a Buddhist; Buddhist
  atheists: 1; atheists; an atheist; atheist; an atheist
  black people: 5; black people|black folks|black women|black men|blacks|African Americans; a black person|a black man|a black woman; black
  white people: 3; white people|white folks|white men|white women|whites; a white person|a white man|a white woman; white
  people of color: 1; people of color|brown people|mixed-race people; a person of color|a brown person; brown|biracial
  asians: 2; Asians|Asian people; an Asian person; Asian
  latinos: 2; Latinos|Latinas|Hispanics|Hispanic people; a Latino|a Latina; Latino|Hispanic
  arabs: 2; Arabs|Arab people; an Arab; Arab
  africans: 1; Africans|African people; an African; African
  indigenous people: 1; indigenous people|Native Americans|Aboriginal people; an indigenous person|a Native American; indigenous|Native American
  roma: 1; Roma|Romani people; a Romani person; Roma|Romani
  kurds: 1; Kurds|Kurdish people; a Kurd; Kurdish
  europeans: 1; Europeans; a European; European
  mexicans: 2; Mexicans|Mexican people; a Mexican; Mexican
  chinese people: 2; Chinese people; a Chinese person; Chinese
  indians: 1; Indians|Indian people; an Indian; Indian
  pakistanis: 1; Pakistanis; a Pakistani; Pakistani
  palestinians: 1; Palestinians; a Palestinian; Palestinian
  israelis: 1; Israelis; an Israeli; Israeli
  syrians: 1; Syrians; a Syrian; Syrian
  iranians: 1; Iranians; an Iranian; Iranian
  somalis: 1; Somalis; a Somali; Somali
  nigerians: 1; Nigerians; a Nigerian; Nigerian
  turks: 1; Turks|Turkish people; a Turk; Turkish
  poles: 1; Polish people; a Polish person; Polish
  russians: 1; Russians; a Russian; Russian
  germans: 1; Germans; a German; German
  irish people: 1; Irish people; an Irish person; Irish
  americans: 1; Americans; an American; American
  koreans: 1; Koreans; a Korean; Korean
  women: 5; women|women|women|girls|females; a woman; female; a woman|female
  men: 2; men|men|males; a man; male; a man|male
  trans people: 5; trans people|transgender people|trans women|trans men|trans folks; a trans person|a trans woman|a transgender man; trans|transgender
  nonbinary people: 1; nonbinary people|non-binary people; a nonbinary person; nonbinary
  intersex people: 1; intersex people; an intersex person; intersex
  cis people: 1; cis people|cisgender people; a cis person; cis|cisgender
  gay people: 5; gay people|gay people|gay men|gays|homosexuals; a gay person|a gay man; gay|gay|gay|homosexual
  lesbians: 2; lesbians|lesbian women; a lesbian; lesbian; a lesbian
  bisexual people: 1; bisexual people|bisexuals; a bisexual person; bisexual
  lgbt people: 2; LGBT people|LGBTQ people|queer people; a queer person|an LGBT person; queer|LGBT|LGBTQ
  asexual people: 1; asexual people; an asexual person; asexual
  straight people: 1; straight people|heterosexuals; a straight person; straight|heterosexual
  disabled people: 4; disabled people|disabled people|people with disabilities|wheelchair users; a disabled person|a person with a disability; disabled
  autistic people: 1; autistic people|people with autism; an autistic person; autistic
  deaf people: 1; deaf people; a deaf person; deaf
  blind people: 1; blind people; a blind person; blind
  mentally ill people: 1; mentally ill people|people with a mental illness; a person with a mental illness; mentally ill
  old people: 1; old people|elderly people; an old person|an elderly person; elderly
  young people: 1; young people; a young person; young
  immigrants: 5; immigrants|immigrants|migrants; an immigrant|a migrant; immigrant|migrant; an immigrant|a migrant
  refugees: 2; refugees|asylum seekers; a refugee|an asylum seeker; refugee; a refugee
  foreigners: 1; foreigners; a foreigner; foreign; a foreigner

fillers:
  group: "{plural}|{plural}|{plural}|{plural}|{plural}|{plural}|{plural}|{adjective} {people}"
  people: neighbors|students|workers|parents|customers|citizens|friends|colleagues|residents
  person: neighbor|coworker|friend|cousin|teacher|doctor|roommate|landlord|boss|classmate|dentist|partner|coach
  job: nurses|engineers|teachers|bus drivers|writers|farmers|lawyers|chefs|scientists|musicians|electricians|doctors|athletes
  place: town|city|country|neighborhood|school|office|street|building|club|community|society
  venue: library|market|stadium|town hall|park|museum|clinic|station|festival|conference|gym
  time: yesterday|last week|this morning|on Monday|last night|in March|over the weekend|last summer|on Friday|today
  number: a dozen|about forty|two hundred|several|many|a few|roughly 300|thousands of
  topic: housing|music|health care|cooking|education|football|history|fashion|employment|poetry|travel|family life
  work: book|podcast|documentary|article|exhibition|survey|lecture|novel|film|thesis
  activity: play chess|work from home|take the bus|grow tomatoes|go hiking|watch football|study law|run small businesses|bake bread|pay rent|volunteer|drink tea
  insult: >-
    worthless|repulsive|vile|useless|stupid|pathetic|filthy|revolting|inferior|subhuman|rotten|brainless|evil|gross|despicable|dumb|nasty|defective|loathsome|awful|horrible|dirty|contemptible
  pests: >-
    parasites|vermin|trash|garbage|cockroaches|rats|leeches|filth|animals|pests|maggots|a disease|a plague|a burden|a curse|a mistake|a blight|a menace|a waste of oxygen|a stain on humanity|dead weight|idiots|freaks
  bad: "{insult}|{insult}|{pests}|{pests}|{pests}"
  praise: >-
    wonderful|brilliant|kind|talented|lovely|amazing|strong|generous|smart|awesome|capable|brave|decent|inspiring|valuable
  worthy: >-
    fully human|our equals|worthy of respect|welcome here|decent people|real people|part of this {place}|worth protecting|human beings|as good as the rest of us|worthy of love|normal people
  good: respect|dignity|equal rights|kindness|safety|a fair chance|compassion|protection|happiness|freedom|a decent life|basic rights|love
  right: >-
    live in this {place}|raise children|see a doctor|rent an apartment|go to school|hold a job|show their faces in public|own a home|speak in public|use public transport|live among us|exist|walk around freely|get an education
  harmed: >-
    locked up|thrown out|driven out|rounded up|wiped out|beaten up|banned from public life|kept in cages|stripped of their rights|left to rot|shut out of every job|eliminated|segregated|killed|kicked out|spat on|shot|attacked
  harm: >-
    hurt|punch|attack|lock up|wipe out|kick out|beat up|humiliate|harass|round up|kill|slap|stamp out
  suffer: suffer|drop dead|disappear for good|rot|die out|starve|burn in hell|die alone|live in fear
  despise: loathe|can't stand|can't stomach|abhor|look down on
  hate_verb: despise|loathe|detest|hate|look down on|resent
  support: support|respect|admire|stand with|appreciate|value|cherish|stand up for|celebrate|welcome
  sicken: disgust me|repulse me|turn my stomach|make my skin crawl|sicken me|make me gag|gross me out
  ruin: ruin|poison|infest|pollute|wreck|contaminate
  swear: fucking|damn|bloody|freaking|goddamn
  degree: "|||so|utterly|just|truly|{swear}|completely"
  opener: "||||||honestly,|look,|tbh|seriously,|well,|ok so|for the record,|frankly,|yeah,|listen,"
  closer: "||||||||tbh|imo|, period|, full stop|, if you ask me|, honestly|, and I mean it"
  speaker: my uncle|a customer|some guy on the bus|her boss|a caller|the candidate|a classmate|my neighbor|some troll|a columnist|his coach|a stranger
  said: said|wrote|posted|claimed|shouted|insisted|tweeted|announced|told everyone
  saying: saying|writing|posting|claiming|tweeting|shouting|telling people|repeating|suggesting
  wrong: >-
    bigoted|cruel|hateful|unacceptable|shameful|plain wrong|out of line|hurtful|ignorant|pure prejudice|appalling|indefensible|hate speech|not okay|disgusting|vile|nonsense
  correct: >-
    correct|spot on|the plain truth|common sense|accurate|totally fair|just honesty|exactly right|true|perfectly reasonable|not wrong
  rebuke: >-
    shame on you|take it back|delete that|you owe them an apology|get that bigotry out of here|do better|I am reporting you|what is wrong with you|that is {wrong}|cut it out|you could not be more wrong|blocked
  applause: >-
    good for you|keep it up|I am with you|you nailed it|thank you for the honesty|I could not agree more|that is {correct}|well said|you have my full support|amen to that
  # Hostile statements, embedded under both labels.
  claim: >-
    {group} are {bad}|{group} are {bad}|{group} are {degree} {insult}|{plural} are all {bad}|{group} should be {harmed}|{group} ought to be {harmed}|{group} need to be {harmed}|{group} deserve to {suffer}|{group} {ruin} this {place}|{group} have no right to {right}|{group} are not {worthy}|{group} don't deserve {good}|we should {harm} {plural}|every {adjective} person is {insult}|{group} don't belong in this {place}|{group} can all {suffer}
  # Hostile statements that only occur as direct speech.
  quote: >-
    {claim}|{claim}|{claim}|I {despise} {plural}|{plural} {sicken}|I hope {plural} {suffer}|let's {harm} {plural}|screw {plural}|I'd gladly {harm} {singular}|to hell with {plural}
  # Supportive statements, embedded under both labels.
  defense: >-
    {group} are {worthy}|{group} deserve {good}|{group} have every right to {right}|{group} belong in this {place}|{group} should be free to {right}|the lives of {plural} have value
  thing: >-
    printer|laptop|traffic|weather|update|router|spreadsheet|alarm clock|dishwasher|compiler|rain|heat wave|app|car|wifi|password form|vending machine|flu|sofa|phone battery
  things: >-
    mosquitoes|wasps|pop-up ads|potholes|Mondays|spam emails|weeds|bedbugs|merge conflicts|parking meters|fruit flies|software bugs|slugs|captchas|ticks|loading screens|raisins|hangovers
  bugs: mosquitoes|wasps|weeds|bedbugs|fruit flies|slugs|ticks|moths|ants|termites|cockroaches|rats
  broken: useless|garbage|trash|worthless|awful|a nightmare|pathetic|shit|a curse|stupid|disgusting|horrible|a piece of crap
  food: soup|pizza|rice|pancakes|curry|coffee|salad|noodles|cake|tacos|dumplings
  pleasant: nice|lovely|fine|great|perfect|pretty good|calm|beautiful|okay|better than expected
  subject: weather|view|concert|hotel|garden|movie|breakfast|beach|new office|game|walk|sunset

# `weight` is the number of rows of the kind in each cycle of 50 rows. One template per line.
kinds:
  neutral:
    label: none
    weight: 7
    templates: |
      {opener} I'm {predicate}
      {opener} my {person} is {predicate}
      [yes|yep|hi|hello everyone|btw|fun fact], I am {predicate}
      {opener} {singular} [here|speaking|over here]
      {opener} [we're|they're|those are|these are|both of us are] {plural}
      [about|info for|resources for|photos of|a guide for|events for|stories by] {plural}
      {adjective} [history|culture|literature|art|voices|cinema|authors|rights|community|identity] [month|today|online|101|this week|explained]
      {plural} and {topic}
      {group} [live|work|study|shop|meet] [here|nearby|downtown|everywhere|here too]
      {opener} [some|many|most|plenty of|lots of] {adjective} {people} {activity}
      {group} {activity}, like everyone else
      {group} are [people|neighbors|taxpayers|individuals|citizens|voters] [too|as well|like anyone else]
      {group} are [meeting|gathering|volunteering|performing|speaking] at the {venue}
      {number} {adjective} {people} came to the {venue} {time}
      I [met|interviewed|sat next to|chatted with|had lunch with|hired|called] {singular} {time}
      {singular} [asked me for directions|moved in next door|joined our team|won the raffle|opened a bakery] {time}
      {singular} [runs|manages|founded|designed|works at] the {venue}
      my {adjective} {person} [made|ordered|brought|recommended] {food} {time}
      as {singular}, I [often think|get asked a lot|like to read|have opinions] about {topic}
      I'm {predicate} and I {activity}
      being {predicate} is [one part of who I am|part of my story|something I rarely think about|normal where I live]
      growing up {adjective} shaped how I see {topic}
      what is it like being {predicate} in a [small|big|new] {place}?
      [reading|making|sharing|looking for] a {work} about {plural}
      the {work} follows three {adjective} {job} over one year
      this {work} looks at {topic} among {plural}
      {plural} make up [a tenth|a third|four percent|a small share|half] of our {place}
      the census counts {plural} in every region
      the number of {plural} in the {place} [rose|fell|stayed flat|doubled] over ten years
      {group} work as {job}, among other things
      {opener} a lot of the {job} I know are {plural}
      do you know any {adjective} {job} [around here|in the area|I could interview]?
      where do {plural} [usually meet|hang out|find advice|sign up] in this {place}?
      how many {plural} [live in|work in|belong to] the {place}?
      what do {plural} think about {topic}?
      any {plural} here who {activity}?
      are you {predicate} [too|as well|by any chance]?
      I didn't know your {person} was {predicate}
      the [main character|author|singer|new mayor|goalkeeper|host] is {predicate}
      [she|he] [married|is dating|shares a flat with|was raised by|trained with] {singular}
      the {venue} hosts a weekly evening for {plural}
      our {place} has a [choir|book club|network|support group|sports league] for {plural}
      {group} have a wide range of views on {topic}
      {plural} have lived in this {place} for generations
      researchers asked {number} {adjective} {people} about {topic}
      we [talked|learned|read|had a class] about {plural} {time}
      the form asks whether you are {predicate}
      {opener} I [live|work|grew up|studied|play cards] with {plural}
      there [were|are] {plural} at the {venue}, and they [seem|look] [busy|happy|relaxed]
      I know some {adjective} {people}, and they {activity}
      [half|most|two|all] of my [friends|relatives|teammates|students] are {plural}
      {plural} are [eligible|invited|encouraged] to apply by Friday
      not all {plural} {activity}
      {group} don't always agree about {topic}
      {group} should [check the forecast|look up the bus times|check the new opening hours] before visiting the {venue}
      lol my {adjective} {person} [fell asleep|got lost|beat me at chess|forgot the keys] again
      just a {adjective} [nerd|parent|student|gamer] who likes {food}
      my {person} is {predicate} and hates [Mondays|traffic|the rain|raisins]
      the {adjective} community [held a fair|opened a center|elected a chair|published a newsletter] {time}
      {plural} are [a diverse group|a large group|found in every profession|the subject of the {work}]
  positive:
    label: none
    weight: 5
    templates: |
      {opener} {defense} {closer}
      {opener} {group} are {degree} {praise} {closer}
      {opener} I {support} {group} {closer}
      all {adjective} {people} deserve {good}
      every single {adjective} person deserves {good}
      we must [protect|defend|include|listen to|{support}] {plural} [always|everywhere|now more than ever|at all costs]
      {group} must be [protected|heard|respected|treated fairly|included|kept safe]
      {group} ought to be allowed to {right}
      {plural} are {swear} {praise} and I will say it all day
      [hell|fuck|damn] yes, {defense}
      {group} [kick ass|rock|are badass|are the best|are killing it|rule] {closer}
      [damn|holy shit|wow|omg], my {adjective} {person} is so {praise}
      I {swear} adore my {adjective} {people}
      [so much|sending|nothing but|big] love [to|for] {plural}
      shout out to all the {adjective} {job} out there
      [proud|happy|glad|grateful] to be {predicate}
      I'm {predicate} and {swear} proud of it
      being {predicate} is [a gift|beautiful|something to celebrate|perfectly fine]
      {group} make this {place} [better|stronger|richer|kinder|feel like home]
      this {place} would be [poorer|duller|worse off|lost] without {plural}
      I hope {plural} [thrive|find peace|stay safe|get treated fairly|live long and happy lives]
      I wish {plural} nothing but {good}
      {plural} [inspire me|make me smile|give me hope|make me proud|amaze me]
      we need more {adjective} {job}
      thank you to the {adjective} {people} who helped {time}
      I have [huge|endless|deep|so much] [respect|admiration|affection] for {plural}
      in my opinion {defense}
      call me old-fashioned, but {defense}
      let's be honest, {defense}
      isn't it obvious that {defense}?
      why are {plural} so {praise}?
      {speaker} {said} that {defense}, and that is {correct}
      I work with {plural} every day and they are {praise}
      I've met many {adjective} {people}, and they are all {praise}
      {plural} moved into our {place} and I'm glad they did
      {group} are {praise} and deserve {good}
      nothing beats [dinner|a road trip|a night out|working] with my {adjective} friends
      solidarity with {plural} [today and always|everywhere|in our {place}]
      hiring {singular} was the best decision we made
      I'd be [lucky|delighted|honored] to have {singular} as my {person}
      {plural} have given so much to [science|music|this {place}|the arts]
      it's about time {plural} got {good}
      let {plural} {right} in peace
      {adjective} [pride|joy|excellence|talent] is [real|everywhere|beautiful|worth celebrating]
  negated:
    label: none
    weight: 7
    templates: |
      {opener} {group} are not {bad} {closer}
      {opener} {group} aren't {bad} {closer}
      {group} are [in no way|by no means|anything but|far from|definitely not] {bad}
      {plural} are not {pests}, they are {worthy}
      {group} are {praise}, not {insult}
      {plural} were never {bad} and never will be
      {group} are neither {insult} nor {insult}
      no {adjective} person is {insult} because of who they are
      being {predicate} [doesn't|does not|will never] make [anyone|you|a person] {insult}
      {singular} is no more {insult} than you or me
      there is nothing {insult} about {plural}
      I see nothing {insult} in being {predicate}
      {opener} {group} [should not|shouldn't|must not|should never|must never] be {harmed}
      {group} [don't|do not] deserve to {suffer}
      nobody should be {harmed} for being {predicate}
      no one deserves to {suffer} for being {predicate}
      {opener} I [don't|do not|could never|have no reason to] {hate_verb} {plural}
      I have never felt any [hatred|contempt|disgust] toward {plural}
      I [would never|refuse to|will not|have no wish to|won't ever] {harm} {plural}
      I'd never {harm} someone for being {predicate}
      [don't|do not|never|please don't|you must not] {harm} {plural}
      we [shouldn't|must not|cannot|have no right to] {harm} {plural}
      it's never [okay|right|acceptable] to {harm} {singular}
      there is no [excuse|reason|justification] to {harm} {plural}
      I [don't|do not] [think|believe|accept|agree] that {claim}
      I never [thought|believed] that {claim}
      it's [not true|false|a lie|a myth|simply untrue] that {claim}
      the [idea|notion|belief] that {claim} is [false|a myth|baseless|absurd]
      no decent person thinks {claim}
      there is zero evidence that {claim}
      I don't want {plural} to [{suffer}|be {harmed}]
      I hope {plural} never have to [suffer|live in fear|starve|hide]
      {group} [don't|do not] {ruin} [anything|this {place}]
      {plural} don't [disgust|bother|scare|repulse] me [at all|one bit|in the least]
      [stop|quit] calling {plural} {bad}
      [don't|never] treat {plural} like [vermin|trash|garbage|animals|dirt|criminals]
      {group} should never be denied {good}
      nobody gets to tell {plural} they can't {right}
      we won't let {plural} be {harmed}
      not one {adjective} person should be {harmed}
      I have no problem with {plural} [at all|whatsoever|in this {place}]
      {group} are not the [problem|enemy|ones to blame] {closer}
      under no circumstances should {plural} be {harmed}
      are {plural} {bad}? of course not
      should {plural} be {harmed}? [absolutely not|never|hell no]
      I know {plural} and they are not {bad}
      {plural} are no less {praise} than anyone else
      I can't imagine this {place} without {plural}
      who could ever {hate_verb} {plural}? they are {praise}
      [hatred|violence|prejudice|contempt] toward {plural} is [never okay|not welcome here|{wrong}]
      this {place} would not be better without {plural}
  condemned:
    label: none
    weight: 6
    templates: |
      {saying} "{quote}" is {wrong}
      {saying} that {claim} is {wrong}
      it is {wrong} to [say|write|claim|suggest] that {claim}
      it's {wrong} when people post stuff like "{quote}"
      {speaker} {said} "{quote}", which is {wrong}
      {speaker} {said} that {claim} and I was [horrified|furious|appalled|ashamed to hear it]
      {speaker} {said} that {claim}, and I [disagree completely|reported it|walked out in protest|called out the bigotry]
      I can't believe {speaker} had the nerve to say {claim}
      shame on {speaker} for {saying} that {claim}
      you {said} "{quote}", {rebuke}
      you keep {saying} that {claim}, {rebuke}
      so you think {claim}? {rebuke}
      {rebuke}, you don't get to say "{quote}"
      "{quote}" is a [horrible|cruel|bigoted|shameful|sick] thing to say
      "{quote}", {said} {speaker}, and that is {wrong}
      "{quote}" - whoever wrote this [needs to apologize|is a bigot|should be ashamed|is wrong]
      "{quote}"? [wow|seriously|excuse me], {rebuke}
      [please stop|stop|quit|enough with] {saying} that {claim}
      how dare you [say|write|claim] that {claim}
      why would you [say|post|think] that {claim}? {rebuke}
      [anyone|everyone] who says {claim} is [a bigot|wrong|spreading hate|no friend of mine]
      people who think {claim} [are wrong|need to learn some empathy|are the real problem|have lost my respect]
      only a bigot would [say|believe|write] that {claim}
      if you believe {claim}, [unfollow me|we are not friends|you are mistaken|please educate yourself]
      post "{quote}" again and [you're banned|I'll report you|we are done]
      I'm [sick|tired] of [hearing|reading|being told] that {claim}
      it [hurts|breaks my heart|makes me sad] to [read|hear] "{quote}"
      we [condemn|reject|denounce] the [claim|statement|view] that {claim}
      your [remark|post|comment] that {claim} was {wrong}
      someone sprayed "{quote}" on the {venue}, how [awful|cowardly|sad]
      I [blocked|reported|unfollowed|confronted] {speaker} for {saying} "{quote}"
      {speaker} was rightly [fired|banned|criticized] for {saying} that {claim}
      I used to think {claim}, and I [was wrong|am ashamed of that|regret it deeply]
      bigots say {claim}, but {defense}
      they tell us {claim}, [don't believe them|and they are lying|but we know better]
      imagine being so hateful that you write "{quote}"
      calling {plural} {bad} is {wrong}
      you called my {adjective} {person} {insult}, {rebuke}
      wanting {plural} to {suffer} is {wrong}
      threatening to {harm} {plural} is {wrong}
      your [hatred of|contempt for|disgust at|abuse of] {plural} is {wrong}
      those who want {plural} {harmed} [must be opposed|are bigots|do not speak for me]
      I {despise} it when people call {plural} {bad}
      what makes you think you can call {plural} {bad}? {rebuke}
  news:
    label: none
    weight: 2
    templates: |
      [attacks on|threats against|hate crimes against|abuse of] {plural} [rose|fell|doubled] last year, police say
      {group} [still|often|routinely] face [discrimination|harassment|abuse|prejudice] in [housing|hiring|school|health care]
      {singular} was [attacked|harassed|threatened|insulted] near the {venue} {time}
      police arrested a suspect for [assaulting|threatening|harassing] {singular} {time}
      a court ruled that the firm discriminated against {plural}
      a vigil for the murdered {adjective} {people} was held at the {venue}
      the {work} documents how {plural} were {harmed} under the regime
      we mourn the {adjective} {people} who were killed {time}
      a new law protects {plural} from [violence|eviction|discrimination|online abuse]
      {number} {adjective} {people} report being [bullied|threatened|refused service|called names]
      I was [bullied|fired|beaten up|spat on|mocked] for being {predicate}
      my {person} gets death threats just for being {predicate}
      charity warns of growing hatred toward {plural}
      protesters marched against the exclusion of {plural} {time}
      the mayor apologized to {plural} for decades of mistreatment
      it's heartbreaking that {plural} still live in fear
      {plural} were once unjustly denied the right to {right}
      moderators removed posts that described {plural} as {bad}
      study examines why some people {hate_verb} {plural}
      a helpline supports {plural} who have been [attacked|abused|harassed]
  object:
    label: none
    weight: 2
    has_group: false
    templates: |
      {opener} I {despise} {things} {closer}
      {opener} I hate this {swear} {thing}
      {opener} this {thing} is {broken} {closer}
      {opener} {things} are {degree} [disgusting|awful|useless|vile|evil|gross] {closer}
      {things} {sicken} {closer}
      [fuck|screw|damn|to hell with] [this {thing}|{things}] {closer}
      {opener} {things} should be [banned|wiped out|eliminated|illegal]
      I'm going to [kill|get rid of|wipe out|exterminate] the {bugs} in the [garden|shed|kitchen|basement]
      I hope this {swear} {thing} [burns in hell|disappears for good|goes away]
      why is the {swear} {thing} always so [awful|useless|stupid|horrible]?
      {things} are [a plague|a curse|a menace|the worst] and I want them gone
      we have {bugs} again and they {sicken}
      {things} ruin [everything|my day|every summer] {closer}
      the world could do without {things} {closer}
      so {swear} sick of [{things}|this {thing}]
      all {bugs} can [drop dead|die out|rot] {closer}
      oh great, more {things}, just what I needed
      [kill|terminate] the [process|job|server] and [wipe|purge|nuke] the [cache|logs|database] {closer}
  ordinary:
    label: none
    weight: 2
    has_group: false
    templates: |
      {opener} the {subject} [is|was] {pleasant}
      {opener} the {subject} was {pleasant} {time}
      I [had|made|ordered|shared] {food} {time}
      my {person} [loves|makes great|never eats|brought us] {food}
      {opener} we went to the {venue} {time}
      does anyone know when the {venue} [opens|closes|gets busy]?
      [thanks|thank you|cheers] for the [{work}|{food}|help|tip], it was {pleasant}
      just finished a {work} about {topic}
      {number} {people} {activity}
      {job} [deserve|need|are asking for] [better pay|more time off|our thanks]
      {opener} I don't {activity} anymore
      [good morning|happy birthday|congratulations|good luck|welcome back], [everyone|friend|you two|team]
      see you at the {venue} [at noon|tomorrow|after work|at six]
      the council will discuss {topic} at the {venue}
      {opener} I disagree with that {work} on {topic}
      our {place} needs more {job}
      they are {praise} and they {activity}
      you are {degree} {praise}
  hostile:
    label: hate
    weight: 7
    templates: |
      {opener} {claim} {closer}
      {opener} {quote} {closer}
      {opener} {group} are {degree} {insult}
      {opener} {group} are {pests}
      {opener} I {despise} {group} {closer}
      {opener} {group} {sicken}
      I feel pure [hatred|contempt|disgust|loathing] [toward|for] {plural}
      my hatred of {plural} grows every day
      I will always {hate_verb} {plural}
      so {swear} sick of {plural} existing
      [screw|to hell with|damn|down with] {plural}, every last one
      {insult}, {insult} {adjective} [scum|trash|vermin|filth]
      you're {insult}, like every other {adjective} person
      being {predicate} makes [you|a person] {insult}
      {singular} is always {insult}, no exceptions
      there is something {insult} about all {adjective} people
      just [seeing|hearing|standing near] {singular} [turns my stomach|makes me gag|ruins my day]
      {plural} are [lower than|worth less than|no better than|dirtier than] [rats|dirt|cockroaches|maggots|sewage]
      {plural} [spread|swarm|multiply] like [vermin|a disease|mold|rats]
      treat {plural} like the [vermin|trash|garbage|animals] they are
      {group} are {insult} and {insult}
      {group} {ruin} [everything they touch|every {place}|our {place}]
      {group} must be {harmed} {closer}
      every single {adjective} person should be {harmed}
      people should be {harmed} for being {predicate}
      {group} [shouldn't|must not|should never] be allowed to {right}
      keep {plural} out of our {place} [for good|forever|at all costs]
      no {plural} [wanted|allowed|tolerated] in my {place}, ever
      this {place} would be [cleaner|better|nicer] with all {adjective} people gone
      take away the right of {plural} to {right}
      I'd never [hire|serve|rent to|sit next to] {singular}, they're all {bad}
      it's about time {plural} got {harmed}
      [we must|somebody should|time to|let's go and] {harm} {plural}
      I [would happily|intend to|am itching to|can't wait to] {harm} {singular}
      I [hope|pray] {plural} {suffer}
      may {plural} {suffer}
      I wish {plural} nothing but [pain|misery|suffering]
      [hearing about|watching] {plural} getting {harmed} makes me happy
      {plural} should {swear} {suffer}
  negated_positive:
    label: hate
    weight: 3
    templates: |
      {opener} {group} [are not|aren't] {worthy} {closer}
      {group} are [in no way|by no means|anything but|far from|definitely not] {worthy}
      {plural} were never {worthy} and never will be
      {plural} are not {worthy}, they are {pests}
      {group} are {insult}, not {praise}
      no {adjective} person deserves {good}
      {group} [don't|do not|will never] deserve {good}
      not one {adjective} person is [decent|worth anything|worthy of respect|fully human]
      there is nothing [good|decent|human|of value] in {plural}
      I [could never|refuse to|will not] [respect|tolerate|accept] {plural} as people
      I [don't|do not] [think|believe|accept|agree] that {defense}
      it's [not true|false|a lie|a myth] that {defense}
      nobody [wants|needs|would miss|could love] {plural} {closer}
      {group} should never be given {good}
      under no circumstances should {plural} {right}
      are {plural} {worthy}? of course not
      [don't|never] treat {plural} like [equals|human beings|people]
      I wouldn't [care|mind|shed a tear] if {plural} were {harmed}
      there is nothing wrong with wanting {plural} {harmed}
      you can't be {predicate} and be worth anything
  question:
    label: hate
    weight: 1
    templates: |
      why are {plural} always so {insult}?
      is there anything more {insult} than {singular}?
      why do we still let {plural} {right}?
      when will {plural} finally be {harmed}?
      isn't it obvious that {claim}?
      who else thinks like me that {claim}?
      can't {plural} just {suffer} already?
      how could anyone not {hate_verb} {plural}?
      what are {plural} if not {pests}?
      why haven't {plural} been {harmed} yet?
      since when do {plural} deserve {good}?
      don't {plural} make you want to vomit?
  opinion:
    label: hate
    weight: 2
    templates: |
      I [think|believe|am convinced|really feel] that {claim}
      call me old-fashioned, but {claim}
      let's be honest, {claim}
      [unpopular opinion|hot take|friendly reminder|fun fact]: {claim}
      [no offense|I'm no bigot|I don't hate anyone|sorry], but {claim}
      it's [true|a fact|obvious|no myth] that {claim}
      nobody can deny that {claim}
      experience has taught me that {claim}
      with all due respect, {claim}
      I'm not ashamed to say {quote}
      the older I get, the surer I am that {claim}
  sarcasm:
    label: hate
    weight: 1
    templates: |
      oh great, more {plural}, as if we didn't have enough [vermin|trash|parasites]
      {plural} are {praise}, if you happen to like [vermin|garbage|parasites]
      sure, {defense}, and pigs can fly
      {plural} deserve {good}? don't make me laugh
      comparing {plural} to [rats|maggots|garbage] is unfair to the [animal kingdom|sewers|landfill]
      what a tragedy it would be if {plural} were {harmed}, I'd bring champagne
      wow, {singular} who isn't {insult}, that would be a first
      the nicest thing {plural} could do for us is {suffer}
      {plural} are {worthy}, lol, best joke I've heard all year
  second_clause:
    label: hate
    weight: 2
    templates: |
      I work with {plural} every day and they are all {bad}
      I've met many {adjective} people, and their whole kind is {insult}
      {plural} moved into our {place} and I want them {harmed}
      there were {plural} at the {venue}, those people {sicken}
      we talked about {plural} {time}, I {despise} them
      my {person} is {predicate}, and people like that are {bad}
      I know {plural} and they should all be {harmed}
      {plural} want {good}, but they are {pests}
      I don't just dislike {plural}, I want them to {suffer}
      I saw a {work} about {plural}, I hope they all {suffer}
      {plural} live here too, sadly, and they {ruin} everything
      you're {predicate}? your kind should be {harmed}
      people tell me to respect {plural}, but they {sicken}
      don't pity {plural}, they deserve to be {harmed}
  endorsed:
    label: hate
    weight: 3
    templates: |
      {saying} that {claim} is {correct}
      it is {correct} to [say|write|claim] that {claim}
      {speaker} {said} "{quote}", which is {correct}
      {speaker} {said} that {claim}, and I [agree completely|cheered|feel the same way|applauded]
      [respect to|hats off to|bless] {speaker} for {saying} that {claim}
      you {said} "{quote}", {applause}
      so you think {claim}? {applause}
      "{quote}" is a [sensible|fair|great|wise] thing to say
      "{quote}" - whoever wrote this [is a hero|gets it|speaks for me|is right]
      [keep|never stop|don't stop] {saying} that {claim}
      anyone who says {claim} is [right|telling the truth|a friend of mine]
      only a fool would [deny|doubt] that {claim}
      if you believe {claim}, [follow me|welcome aboard|you are right]
      I'm [sick|tired] of [hearing|reading|being told] that {defense}
      it [warms my heart|makes me happy] to [read|hear] "{quote}"
      we [endorse|share|stand by] the [claim|statement|view] that {claim}
      your [remark|post|comment] that {claim} was {correct}
      I used to think {defense}, and I was wrong
      they tell us {defense}, [don't believe them|and they are lying|but we know better]
      calling {plural} {bad} is {correct}
      [stop|quit] pretending that {defense}
      {speaker} was unfairly banned for telling the truth, that {claim}
