local DELIVERIES_PER_CALL, erased = 500, { records = 0, may_start_within_ms = 0 }

---@type fun(pending: Delivery)
local function withdraw(pending)
  local endpoint = not record.is_job(pending.id) and backlog.endpoint(pending.target)
  local taking = endpoint and redis.call('HGET', keys.taken(pending.target), pending.id)
  if not endpoint then
    script.later('HDEL', keys.job_claims, deliveries.run_id(pending))
  elseif taking then
    backlog.untake(endpoint, pending.id)
    erased.may_start_within_ms = math.max(erased.may_start_within_ms, tonumber(string.match(taking, '%d+$')) or 0)
  else
    backlog.count(endpoint, -redis.call('ZREM', endpoint.key, pending.id))
  end
end

---@param erase table `Erase` in `erase.rs`
return function(erase)
  script.run_when_full()
  local open = 0
  for _, id in ipairs(erase.ids) do
    local header = open < DELIVERIES_PER_CALL and record.header(id)
    if header then
      header.fingerprint = 'erased'
      erased.records, open = erased.records + 1, open + erasure.erase(id, header, erase.tombstone_seconds, withdraw)
      script.place(keys.history_oldest, header.tenant, select(2, script.first(keys.tenant_history(header.tenant))))
      script.flush()
    end
  end
  erased.wanted = backlog.save()
  return erased
end
