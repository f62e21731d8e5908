{# Google's rules for the default channel group of manually tagged traffic, in Google's order.
   Google lists some 800 sites by category. These patterns cover the large ones. #}
{% set DOMAIN = "^(?:[a-z0-9-]+[.])*(?:%s)(?:[.][a-z]{2,3}){0,2}$" %}
{% set SITES = {
    "search": "^(?:google|google-play|so[.]com|360[.]cn|(?:[a-z]+[.])*search[.](?:yahoo|naver|aol|brave)[.][a-z.]+"
        ~ "|(?:(?:www|m|cn|lite)[.])?(?:aol|ask|baidu|bing|daum|dogpile|duckduckgo|ecosia|msn|naver|qwant|rambler|seznam|sogou"
        ~ "|startpage|yahoo|yandex)(?:[.][a-z]{2,3}){0,2})$",
    "shopping": DOMAIN % "alibaba|aliexpress|amazon|ebay|etsy|google shopping|igshopping|mercadolibre|myshopify|shop[.]app|shopify|shopping[.]yahoo|shopzilla|stripe|walmart",
    "social": DOMAIN % ("blogger|blogspot|discord|facebook|fb|glassdoor|ig|instagram|line[.]me|linkedin|lnkd[.]in|medium[.]com|meetup|messenger"
        ~ "|news[.]ycombinator|nextdoor|ok[.]ru|pinterest|quora|reddit|skype|snapchat|stackexchange|stackoverflow|t[.]co|tiktok|tripadvisor"
        ~ "|tumblr|twitter|vk|wechat|weibo|whatsapp|wordpress|xing|yelp"),
    "video": DOMAIN % "crackle|dailymotion|disneyplus|hulu|iqiyi|netflix|ted|twitch|vimeo|wistia|youku|youtube",
} %}
{% set EMAIL = "('email', 'e-mail', 'e_mail', 'e mail')" %}

{# `source`, `medium` and `campaign` are expressions in lower case that are never null. #}
{% macro derive_channel_group(sql, source, medium, campaign) %}
{% set is_shopping = "(%s or %s)" % (sql.matches_regex(source, SITES.shopping), sql.matches_regex(campaign, "(?:[^a-df-z]|^)shop|shopping")) %}
{% set is_display = medium ~ " in ('display', 'banner', 'expandable', 'interstitial', 'cpm')" %}
case
    when {{ source }} = '(direct)' and {{ medium }} in ('(not set)', '(none)') then 'Direct'
    when {{ campaign }} like '%cross-network%' then 'Cross-network'
    when {{ medium }} like '%cp%' or {{ medium }} like 'paid%' or {{ medium }} in ('ppc', 'retargeting') then case
        when {{ is_shopping }} then 'Paid Shopping'
        when {{ sql.matches_regex(source, SITES.search) }} then 'Paid Search'
        when {{ sql.matches_regex(source, SITES.social) }} then 'Paid Social'
        when {{ sql.matches_regex(source, SITES.video) }} then 'Paid Video'
        when {{ is_display }} then 'Display'
        else 'Paid Other'
    end
    when {{ is_display }} then 'Display'
    when {{ is_shopping }} then 'Organic Shopping'
    when {{ sql.matches_regex(source, SITES.social) }}
        or {{ medium }} in ('social', 'social-network', 'social-media', 'sm', 'social network', 'social media') then 'Organic Social'
    when {{ sql.matches_regex(source, SITES.video) }} or {{ medium }} like '%video%' then 'Organic Video'
    when {{ medium }} = 'organic' or {{ sql.matches_regex(source, SITES.search) }} then 'Organic Search'
    when {{ medium }} in ('referral', 'app', 'link') then 'Referral'
    when {{ source }} in {{ EMAIL }} or {{ medium }} in {{ EMAIL }} then 'Email'
    when {{ medium }} = 'affiliate' then 'Affiliates'
    when {{ medium }} = 'audio' then 'Audio'
    when {{ source }} = 'sms' or {{ medium }} = 'sms' then 'SMS'
    when {{ source }} = 'firebase' or {{ sql.matches_regex(medium, "push$|mobile|notification") }} then 'Mobile Push Notifications'
    else 'Unassigned'
end
{%- endmacro %}
