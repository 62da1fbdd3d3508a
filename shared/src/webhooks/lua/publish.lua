--- Checks a plan against what is stored now. Many events share one.
---@type fun(plan: table, closed: string[])
local function check(plan, closed)
  plan.is_stale = plan.version and plan.version ~= (redis.call('GET', keys.tenant_routes_version(plan.tenant)) or 'none')
  plan.is_void, plan.endpoints = record.was_erased(plan.tenant, plan.accepted_at), {}
  local open = {}
  for _, target in ipairs(plan.targets) do
    local endpoint = backlog.collecting(target)
    table.insert(endpoint and open or closed, target)
    plan.endpoints[#plan.endpoints + 1] = endpoint
  end
  plan.deliveries = record.new_deliveries(open)
end

--- Stores all of a request's events, or none.
---@type fun(events: table[], plans: table[]): string|table
local function store(events, plans)
  local is_skipped, skipped = {}, {}
  for index, event in ipairs(events) do
    local plan, in_use = plans[event.plan], record.fingerprint(event, plans[event.plan].accepted_at)
    if plan.is_stale or (in_use and in_use ~= (event.fingerprint or '')) then
      return plan.is_stale and 'stale' or { conflict = index - 1 }
    elseif in_use or plan.is_void then
      is_skipped[index], skipped[#skipped + 1] = true, index - 1
    end
  end
  for index, event in ipairs(events) do
    if not is_skipped[index] then
      local plan = plans[event.plan]
      local due = record.create(event, plan.tenant, plan.deliveries)
      for _, endpoint in ipairs(plan.endpoints) do
        backlog.add(endpoint, event.id, due, 1)
      end
    end
  end
  return { all_but = skipped }
end

---@param publish table `Publish` in `publish.rs`
return function(publish)
  local results, closed = {}, {}
  for _, plan in ipairs(publish.plans) do
    check(plan, closed)
  end
  for index, events in ipairs(publish.requests) do
    results[index] = store(events, publish.plans)
  end
  return { results = results, closed = closed, wanted = backlog.save() }
end
