---@param cancel table `Cancel` in `records.rs`
return function(cancel)
  script.run_when_full()
  local delivery = deliveries.find(cancel.id, cancel.target)
  local state = delivery and backlog.state_of(delivery)
  for _, allowed in ipairs(cancel.from) do
    if delivery and state == allowed then
      deliveries.close(delivery, 'cancelled')
    end
  end
  return state
end
